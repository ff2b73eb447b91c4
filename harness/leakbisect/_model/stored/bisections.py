"""What `bisect` found."""

from dataclasses import dataclass
from datetime import date
from typing import Literal, Self

from ..findings import Bisection, Edge, Frequency, ReleaseRow, Shift, Window
from ..meters import resource_named
from . import FORMAT
from .commits import StoredCommitSearch
from .probes import StoredCheck, StoredProbe
from .remarks import StoredRemark, all_facts_of, facts_of, load_remark, load_remarks, text_of, texts_of
from .runs import StoredAbout, StoredChange, StoredThreshold


@dataclass(frozen=True, kw_only=True)
class StoredReleaseRow:
    version: str
    status: Literal["measured", "inferred leak", "inferred rise", "not measured", "not installable"]
    released: date | None = None
    yanked: bool = False
    probe: StoredProbe | None = None

    @classmethod
    def of(cls, row: ReleaseRow) -> Self:
        return cls(
            version=row.version,
            status=row.status,
            released=row.released,
            yanked=row.yanked,
            probe=StoredProbe.of(row.probe) if row.probe else None,
        )

    def load(self) -> ReleaseRow:
        return ReleaseRow(
            version=self.version,
            status=self.status,
            released=self.released,
            yanked=self.yanked,
            probe=self.probe.load() if self.probe else None,
        )


@dataclass(frozen=True, kw_only=True)
class StoredEdge:
    role: Literal["introduced", "fixed"] | None = None
    clean: str
    bad: str
    confirmed: bool
    agreeing: int
    runs: int
    python: str | None
    differences: tuple[StoredChange, ...]
    culprits: tuple[StoredChange, ...]
    checks: tuple[StoredCheck, ...]
    cures: tuple[StoredChange, ...] = ()

    @classmethod
    def of(cls, edge: Edge) -> Self:
        return cls(
            role=edge.role,
            clean=edge.clean,
            bad=edge.bad,
            confirmed=edge.confirmed,
            agreeing=edge.agreeing,
            runs=edge.runs,
            python=edge.python,
            differences=tuple(map(StoredChange.of, edge.differences)),
            culprits=tuple(map(StoredChange.of, edge.culprits)),
            checks=tuple(map(StoredCheck.of, edge.checks)),
            cures=tuple(map(StoredChange.of, edge.cures)),
        )

    def load(self, last_clean: str | None) -> Edge:
        """The first release stored no role, but its window tells."""
        return Edge(
            role=self.role or ("introduced" if self.clean == last_clean else "fixed"),
            clean=self.clean,
            bad=self.bad,
            confirmed=self.confirmed,
            agreeing=self.agreeing,
            runs=self.runs,
            python=self.python,
            differences=tuple(map(StoredChange.load, self.differences)),
            culprits=tuple(map(StoredChange.load, self.culprits)),
            checks=tuple(map(StoredCheck.load, self.checks)),
            cures=tuple(map(StoredChange.load, self.cures)),
        )


@dataclass(frozen=True, kw_only=True)
class StoredShift:
    before: str
    after: str
    rate_before: float
    rate_after: float

    @classmethod
    def of(cls, shift: Shift) -> Self:
        return cls(before=shift.before, after=shift.after, rate_before=shift.rate_before, rate_after=shift.rate_after)

    def load(self) -> Shift:
        return Shift(before=self.before, after=self.after, rate_before=self.rate_before, rate_after=self.rate_after)


@dataclass(frozen=True, kw_only=True)
class StoredFrequency:
    leaking: int
    runs: int

    @classmethod
    def of(cls, frequency: Frequency) -> Self:
        return cls(leaking=frequency.leaking, runs=frequency.runs)

    def load(self) -> Frequency:
        return Frequency(leaking=self.leaking, runs=self.runs)


@dataclass(frozen=True, kw_only=True)
class StoredWindow:
    resource: str
    last_clean: str | None
    first_bad: str
    last_bad: str
    first_fixed: str | None
    suspects: tuple[str, ...] = ()
    shifts: tuple[StoredShift, ...] = ()
    edges: tuple[StoredEdge, ...] = ()
    commits: tuple[StoredCommitSearch, ...] = ()
    intermittent: StoredFrequency | None = None

    @classmethod
    def of(cls, window: Window) -> Self:
        return cls(
            resource=window.resource.name,
            last_clean=window.last_clean,
            first_bad=window.first_bad,
            last_bad=window.last_bad,
            first_fixed=window.first_fixed,
            suspects=window.suspects,
            shifts=tuple(map(StoredShift.of, window.shifts)),
            edges=tuple(map(StoredEdge.of, window.edges)),
            commits=tuple(map(StoredCommitSearch.of, window.commits)),
            intermittent=StoredFrequency.of(window.intermittent) if window.intermittent else None,
        )

    def load(self) -> Window:
        return Window(
            resource=resource_named(self.resource),
            last_clean=self.last_clean,
            first_bad=self.first_bad,
            last_bad=self.last_bad,
            first_fixed=self.first_fixed,
            suspects=self.suspects,
            shifts=tuple(map(StoredShift.load, self.shifts)),
            edges=tuple(edge.load(self.last_clean) for edge in self.edges),
            commits=tuple(map(StoredCommitSearch.load, self.commits)),
            intermittent=self.intermittent.load() if self.intermittent else None,
        )


@dataclass(frozen=True, kw_only=True)
class StoredBisection:
    about: StoredAbout
    command: tuple[str, ...]
    package: str
    range: str
    answer: Literal["windows", "no leak", "leaks alike", "no rise", "gradual rise", "could not tell"]
    releases: tuple[StoredReleaseRow, ...]
    windows: tuple[StoredWindow, ...]
    plateaus: tuple[StoredWindow, ...]
    complete: bool
    specifier: str
    notes: tuple[str, ...] = ()
    notes_facts: tuple[StoredRemark, ...] = ()
    expected: str | None = None
    expected_facts: StoredRemark | None = None
    as_expected: bool | None = None
    links: tuple[tuple[str, str], ...] = ()
    threshold: StoredThreshold | None = None
    of_commits: bool = False
    kind: Literal["bisection"] = "bisection"
    format: int = FORMAT

    @classmethod
    def of(cls, bisection: Bisection) -> Self:
        return cls(
            about=StoredAbout.of(bisection.about),
            command=bisection.command,
            package=bisection.package,
            range=bisection.range,
            answer=bisection.answer,
            releases=tuple(map(StoredReleaseRow.of, bisection.releases)),
            windows=tuple(map(StoredWindow.of, bisection.windows)),
            plateaus=tuple(map(StoredWindow.of, bisection.plateaus)),
            complete=bisection.complete,
            specifier=bisection.specifier,
            notes=texts_of(bisection.notes),
            notes_facts=all_facts_of(bisection.notes),
            expected=text_of(bisection.expected),
            expected_facts=facts_of(bisection.expected),
            as_expected=bisection.as_expected,
            links=bisection.links,
            threshold=StoredThreshold.of(bisection.threshold) if bisection.threshold else None,
            of_commits=bisection.of_commits,
        )

    def load(self) -> Bisection:
        return Bisection(
            about=self.about.load(),
            command=self.command,
            package=self.package,
            range=self.range,
            answer=self.answer,
            releases=tuple(map(StoredReleaseRow.load, self.releases)),
            windows=tuple(map(StoredWindow.load, self.windows)),
            plateaus=tuple(map(StoredWindow.load, self.plateaus)),
            complete=self.complete,
            specifier=self.specifier,
            notes=load_remarks(self.notes, self.notes_facts),
            expected=load_remark(self.expected, self.expected_facts),
            as_expected=self.as_expected,
            links=self.links,
            threshold=self.threshold.load() if self.threshold else None,
            of_commits=self.of_commits,
        )
