"""What `run`, `bisect` and `diff` found, with the probes that show it. Reports are rendered from these alone."""

import datetime
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from packaging.version import VERSION_PATTERN

from .._units import MIB
from .change import Change
from .fields import Internal, Unstored, public
from .meters import Resource
from .probe import Probe
from .remark import Remark
from .report import Report, the_only
from .verdict import Kind, worst_kind


@dataclass(frozen=True)
class Start:
    """How a workload is started, unless it is a script on its own."""

    form: str
    """`script`, `module`, `command`, `test` or `notebook`."""
    entry: str = ""
    """The module, the program or the test."""
    url: str = ""
    driver: str = ""
    """The name of a server's driver, among the workload's neighbours."""


@dataclass(frozen=True)
class WorkloadInfo:
    """The workload that a finding is about. The fields from `title` to `package` and from `library` on are a case's."""

    name: str
    is_case: bool
    script_name: str
    source: str
    title: str = ""
    report: str = ""
    incident: int | None = None
    """Its place among the documented incidents that lead the table."""
    stand_in: str | None = None
    finding: str | None = None
    package: str | None = None
    """The package that the case bisects."""
    neighbours: tuple[str, ...] = ()
    """The names of other files that the script uses."""
    neighbour_sources: tuple[tuple[str, str], ...] = ()
    """The name and text of those that are Python modules. Data is not stored."""
    start: Start | None = None
    library: str | None = None
    """The package that the case is listed under."""
    cause: str | None = None
    fix: str | None = None
    """The address of the fix upstream."""
    advice: str | None = None
    topic: str | None = None
    found_here: bool = False
    """Whether `screen` found it, and no report of it was known then."""
    withheld: str = ""
    """A keyed digest of the values that its stored command leaves out."""


@dataclass(frozen=True, kw_only=True, repr=False)
class LabelledProbe(Probe):
    """A probe that confirms an edge, or tries a mix of two environments."""

    label: str

    def __str__(self) -> str:
        return f"{self.label}: {super().__str__()}"


# run


@dataclass(frozen=True, kw_only=True, repr=False)
class Run(Probe):
    """A workload in one environment."""

    workload: str
    env: str
    expected: Remark | None = None
    as_expected: bool | None = None
    expected_because: Internal[str | None] = None

    def __str__(self) -> str:
        return f"{self.workload} [{self.env}]: {super().__str__()}"


@dataclass(frozen=True)
class Runs:
    """What one `run`, `watch` or `judge` found."""

    about: WorkloadInfo
    command: tuple[str, ...]
    runs: tuple[Run, ...]
    environments: Unstored[tuple[str, ...]] = field(default=(), compare=False)
    """All that its case has, in order. It tells which rows of an earlier run still stand."""
    next_run: Unstored[str] = field(default="", compare=False)
    """The command line that measures an observed program, with its real values."""
    kind: Literal["runs"] = "runs"

    @property
    def verified(self) -> datetime.datetime:
        return max(run.measured for run in self.runs)


@dataclass(frozen=True, kw_only=True, repr=False)
class RunReport(Report):
    runs: tuple[Run, ...]
    """One for a program, and one for each environment of a case or series of a log."""

    @property
    def verdict(self) -> Kind:
        """The worst of its runs' verdicts. Growth that is tolerated keeps its verdict, with `status` 0."""
        return worst_kind(self.runs)

    @property
    def only(self) -> Run:
        """Its one run. Raises ValueError if there are several."""
        return the_only(self.runs, "runs")

    def _lines(self) -> Iterator[str]:
        return map(str, self.runs)


# What bisect and diff share


@dataclass(frozen=True)
class Threshold:
    """By how much one peak must pass another to count as higher. docs/benchmarks.md has the noise behind these."""

    share: float = 0.2
    bytes: int = 8 * MIB

    def above(self, peak: int) -> float:
        return peak + max(self.share * peak, self.bytes)


@dataclass(frozen=True, kw_only=True, repr=False)
class Search:
    about: Internal[WorkloadInfo]
    command: Internal[tuple[str, ...]]
    threshold: Threshold | None = None
    """Set where peaks were compared, and no leak was sought."""
    summary: Unstored[str] = field(default="", compare=False)
    """The answer in a sentence, which `_report.headlines.with_summary` adds."""
    notes: tuple[Remark, ...] = ()

    @public
    def workload(self) -> str:
        return self.about.name

    @public
    def compared(self) -> Literal["leak", "peak"]:
        return "peak" if self.threshold else "leak"

    def __str__(self) -> str:
        return f"{self.workload}: {self.summary}"

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self}>"


# bisect

ReleaseStatus = Literal["measured", "inferred leak", "inferred rise", "not measured", "not installable"]
Role = Literal["introduced", "fixed"]
"""Whether an edge opens its window or closes it."""
BisectionAnswer = Literal["windows", "no leak", "leaks alike", "no rise", "gradual rise", "could not tell"]

WORK_TREE = "work tree"
"""In place of a hash, for the user's files as they are."""


def short_hash(commit: str) -> str:
    return commit[:12]


@dataclass(frozen=True)
class ReleaseRow:
    version: str
    status: ReleaseStatus
    released: Internal[datetime.date | None] = None
    yanked: bool = False
    probe: Internal[Probe | None] = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, kw_only=True, repr=False)
class ReleaseProbe(Probe):
    version: str
    yanked: bool

    def __str__(self) -> str:
        return f"{self.version}: {super().__str__()}"


@dataclass(frozen=True)
class Edge:
    """Two neighbouring releases, of which one is clean and the other leaks."""

    role: Role
    clean: str
    bad: str
    confirmed: bool
    """Whether the repeats agreed, and changing the bisected package alone carries the leak."""
    agreeing: int
    runs: int
    """How often each side was run."""
    python: str | None
    """The one interpreter that both sides were compared on."""
    differences: tuple[Change, ...]
    culprits: tuple[Change, ...]
    checks: tuple[LabelledProbe, ...]
    cures: tuple[Change, ...] = ()
    """Where the leak needs several changes: those of which undoing any one was seen to end it."""

    @property
    def older(self) -> str:
        return self.clean if self.role == "introduced" else self.bad

    @property
    def newer(self) -> str:
        return self.bad if self.role == "introduced" else self.clean


@dataclass(frozen=True)
class Shift:
    """A severalfold change of rate inside a window, as from a partial fix or a second leak; or a fall of the peak."""

    before: str
    after: str
    rate_before: float | None = None
    rate_after: float | None = None
    """A peak has no rates. The probes of the two releases have their peaks."""


@dataclass(frozen=True)
class Frequency:
    """How often a leak showed, in runs that were long and sensitive enough to show it."""

    leaking: int
    runs: int


@dataclass(frozen=True)
class Commit:
    hash: str
    subject: str
    date: datetime.date


@dataclass(frozen=True)
class CommitSearch:
    """One edge of a window, followed into the project's history."""

    role: Role
    older: Internal[str]
    newer: Internal[str]
    """The edge's two releases, or the two ends of a search through the user's own history."""
    commit: Commit | None = None
    """None unless one commit was found, and repeats against its parent agreed."""
    suspects: tuple[Commit, ...] = ()
    """The commits that it may be, where untestable ones hide which."""
    reason: Remark | None = None
    """Why no one commit is named."""
    count: Internal[int] = 0
    """How many commits lie between the two releases."""
    checks: Internal[tuple[LabelledProbe, ...]] = field(default=(), compare=False, repr=False)
    files: tuple[str, ...] = ()
    """The files that the commit changed, or the suspects together."""
    explanation: str | None = None
    """What `explain` found there, in a sentence. The whole explanation is evidence of its own."""


@dataclass(frozen=True)
class Window:
    """Consecutive releases that leak, or that have the higher peak."""

    resource: Resource
    last_clean: str | None
    first_bad: str
    last_bad: str
    first_fixed: str | None
    suspects: tuple[str, ...] = ()
    """Releases beside an edge that could not be judged."""
    shifts: tuple[Shift, ...] = ()
    edges: Internal[tuple[Edge, ...]] = field(default=(), compare=False, repr=False)
    """Two searches that found the same window are equal there, whichever probes they rest on."""
    commits: tuple[CommitSearch, ...] = ()
    """Only with --repo, and in the user's own history."""
    intermittent: Internal[Frequency | None] = None
    """Counted over its releases whose runs disagree. Such a window is never confirmed."""

    @public
    def confirmed(self) -> bool:
        return bool(self.edges) and all(edge.confirmed for edge in self.edges)

    @public
    def culprits(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(change.name for edge in self.edges for change in edge.culprits))

    @property
    def is_doubted(self) -> bool:
        """Whether the repeats bore out none of its edges."""
        return bool(self.intermittent) or (bool(self.edges) and all(edge.agreeing < edge.runs for edge in self.edges))

    def edge(self, role: Role) -> Edge | None:
        return next((edge for edge in self.edges if edge.role == role), None)


@dataclass(frozen=True)
class Plateau:
    """Consecutive releases whose memory grows and levels off, where that of others does not grow."""

    before: Internal[str | None]
    first: str
    last: str
    after: Internal[str | None]
    ceiling: float | None
    """That of the first release."""


@dataclass(frozen=True)
class Reproduction:
    """What a bisection's reproducer is made of, going by a run of the workload, and how it fared when it was tried."""

    files: tuple[tuple[str, str], ...]
    """The name and text of each. Modules from elsewhere are under their import paths."""
    packages: tuple[str, ...]
    """Those that the run imported, and those that they require."""
    emptied: tuple[str, ...] = ()
    """The places, as in `settings.py:3`, from which something that looked like a secret was taken out."""
    trial: Remark | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Bisection(Search):
    package: str
    range: str
    answer: BisectionAnswer
    specifier: str
    """Excludes the releases that leak, as in `!=1.16.0`."""
    upgrade_to: str | None = None
    """The lowest later release that was measured clean, is not yanked, and is in no known window."""
    go_back_to: str | None = None
    """The nearest such release before a leak that has no fix."""
    pin: str | None = None
    """A short specifier that allows that release, and keeps out every known leak of the package."""
    installed: Internal[str | None] = None
    """The release that the user has, if it is in the range."""
    complete: bool
    windows: tuple[Window, ...]
    plateaus: tuple[Plateau, ...]
    releases: tuple[ReleaseRow, ...]
    expected: Internal[Remark | None] = None
    as_expected: bool | None = None
    links: Internal[tuple[tuple[str, str], ...]] = ()
    """The label and address of each page that the package's metadata names, such as its source and its changelog."""
    of_commits: Internal[bool] = False
    """Set for the user's own history. Its releases are the commits that were measured, by their short hashes."""
    reproduction: Internal[Reproduction | None] = None
    of_conda: Internal[Literal["builds", "variants"] | None] = None
    """Set for conda's builds, which are labelled `version=build`. The variants of one version have no order."""
    kind: Internal[Literal["bisection"]] = "bisection"

    @public
    def searched(self) -> str:
        """`releases`, `commits`, `conda builds` or `conda variants`."""
        return f"conda {self.of_conda}" if self.of_conda else "commits" if self.of_commits else "releases"

    @property
    def is_of_releases(self) -> bool:
        """Whether its points are an index's releases. Those of another axis may be labelled in any way."""
        is_version = re.compile(VERSION_PATTERN, re.VERBOSE | re.IGNORECASE).fullmatch
        return self.searched == "releases" and all(is_version(row.version) for row in self.releases)

    @property
    def in_windows(self) -> list[str]:
        """The releases inside any window, measured or not."""
        versions = [row.version for row in self.releases]
        spans = [range(versions.index(w.first_bad), versions.index(w.last_bad) + 1) for w in self.windows]
        return [version for position, version in enumerate(versions) if any(position in span for span in spans)]

    @public
    def probes(self) -> tuple[ReleaseProbe, ...]:
        rows = self.releases
        return tuple(r.probe.extended(ReleaseProbe, version=r.version, yanked=r.yanked) for r in rows if r.probe)

    @property
    def ends(self) -> list[tuple[str | None, str, str, str | None]]:
        """For each window and plateau: the release before it, its first and its last, and the release after it."""
        windows = [(w.last_clean, w.first_bad, w.last_bad, w.first_fixed) for w in self.windows]
        return windows + [(p.before, p.first, p.last, p.after) for p in self.plateaus]

    @property
    def by_version(self) -> dict[str, Probe]:
        """The probe of each release that was measured, the oldest first."""
        return {row.version: row.probe for row in self.releases if row.probe}

    @property
    def verified(self) -> datetime.datetime:
        return max(probe.measured for probe in self.by_version.values())


@dataclass(frozen=True, kw_only=True, repr=False)
class BisectReport(Report):
    bisections: tuple[Bisection, ...]
    """One for a target. With none, one for each case that bisects the package.

    For a repository, that of its commits, and then that of any dependency which is to blame.
    """

    @property
    def only(self) -> Bisection:
        """Its one bisection. Raises ValueError if there are several."""
        return the_only(self.bisections, "bisections")

    def _lines(self) -> Iterator[str]:
        return map(str, self.bisections)


# diff

DiffAnswer = Literal["culprits", "no leak", "leaks alike", "no rise", "reversed", "could not tell"]


@dataclass(frozen=True, kw_only=True, repr=False)
class Diff(Search):
    """Two environments compared. The bisection of a culprit's releases is a finding of its own."""

    answer: DiffAnswer
    culprits: tuple[Change, ...] = ()
    """The smallest set of differences that makes the good side leak."""
    differences: tuple[Change, ...] = ()
    good: Run
    bad: Run
    probes: tuple[LabelledProbe, ...] = ()
    """The mixes of the two sides that were measured."""
    repeats: tuple[LabelledProbe, ...] = ()
    """Further runs of some of them, which confirm the culprits."""
    kind: Internal[Literal["diff"]] = "diff"

    @property
    def verified(self) -> datetime.datetime:
        return max(probe.measured for probe in (self.good, self.bad, *self.probes, *self.repeats))


@dataclass(frozen=True)
class RegressedTest:
    id: str
    good: Run
    bad: Run


@dataclass(frozen=True, kw_only=True, repr=False)
class DiffReport(Report, Diff):
    tests: tuple[RegressedTest, ...] = ()
    """For a suite, the tests that leak only on the bad side. The other fields are then about the first of them."""
    uncompared: tuple[RegressedTest, ...] = ()
    """Those that leak on the bad side, and have no verdict on the good one, as a test of a new feature has not."""
    bisections: tuple[Bisection, ...]
    """The searches of the culprits' releases."""

    def _lines(self) -> Iterator[str]:
        yield f"{self.workload}: {self.summary}"
        yield from (test.id for test in self.tests)
        yield from (bisection.summary for bisection in self.bisections)


Finding = Runs | Bisection | Diff
