"""Decides what all the findings about one workload come to.

A workload gets one `Answer`, which the pages lead with, and one or more `Row`s for results.csv and the terminal's
summary. Both are plain values, so that rendering has nothing to decide.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from .._model.evidence import Evidence
from .._model.explanation import Explanation
from .._model.findings import Bisection, Diff, Run, Runs, WorkloadInfo
from .._model.verdict import Verdict, worst_kind
from .conclusions import Conclusion, Outcome, conclude, is_observed, traced_cause, version_in
from .phrases import as_sentence

CONFIRMED = "bisected, confirmed"

_PAGE_ORDER = ("bisection", "diff", "runs", "explanation")
# A case's own environments say more about it than two of them compared.
_ANSWER_ORDER = ("bisection", "runs", "diff", "explanation")
# The opening of a finding in envs.yaml that denies a leak.
_DENIAL = re.compile(r"(?:no|not an?) (?:\w+ )?leak\b[:.,;]?\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Answer:
    """The leading conclusion about a workload, with what the overview says of the workload itself."""

    name: str
    is_case: bool
    incident: int | None
    library: str
    """The package that it is listed under. Empty for a script."""
    title: str
    report: str
    topic: str | None
    is_stand_in: bool
    is_found_here: bool
    is_surprise: bool
    """Whether envs.yaml expects something else."""
    has_finding: bool
    """Whether the case's own conclusion is part of it."""
    verified: str
    outcome: Outcome
    text: str
    """Printed after the outcome and a colon, so it may begin in lower case."""
    detail: str
    cause: str
    advice: str


@dataclass(frozen=True)
class Row:
    """One window of a bisection, one diff, or the environments that share a verdict."""

    about: WorkloadInfo
    verified: str
    verdict: Verdict
    basis: str
    """What it rests on, such as a confirmed bisection."""
    package: str = ""
    last_clean: str = ""
    first_bad: str = ""
    last_bad: str = ""
    fixed_in: str = ""
    upgrade_to: str | None = None
    pin: str | None = None
    environments: tuple[str, ...] = ()
    """Those with this kind of verdict. The figures are the first one's."""
    peaks: tuple[Verdict, ...] = ()
    """Where peaks were compared: `verdict`, after the one that it rose from, if it rose."""

    @property
    def outcome(self) -> str:
        if not self.peaks:
            return self.verdict.kind
        return "higher peak" if len(self.peaks) > 1 else "peak"


# Grouping findings


def sort_key(workload: WorkloadInfo | Answer) -> tuple[float, bool, str]:
    """Sorts the documented incidents first, then the other cases, then scripts."""
    return workload.incident or float("inf"), not workload.is_case, workload.name


def by_workload(findings: Iterable[Evidence]) -> dict[str, list[Evidence]]:
    """Groups findings in the order of `sort_key`, with each workload's strongest evidence first."""
    grouped: dict[str, list[Evidence]] = {}
    for finding in sorted(findings, key=lambda finding: _PAGE_ORDER.index(finding.kind)):
        grouped.setdefault(finding.about.name, []).append(finding)
    abouts = sorted(map(newest_about, grouped.values()), key=sort_key)
    return {about.name: grouped[about.name] for about in abouts}


def _time_of(finding: Evidence) -> datetime:
    return finding.measured if isinstance(finding, Explanation) else finding.verified


def newest_about(findings: Iterable[Evidence]) -> WorkloadInfo:
    """The workload as the newest finding describes it, since a case may have been edited between its runs."""
    return max(findings, key=_time_of).about


# The answer for one workload


def _is_surprise(finding: Evidence) -> bool:
    if isinstance(finding, Runs):
        return any(run.as_expected is False for run in finding.runs)
    return isinstance(finding, Bisection) and finding.as_expected is False


def _not_superseded(findings: Sequence[Evidence], about: WorkloadInfo) -> list[tuple[Evidence, Conclusion]]:
    """The findings that later evidence has not overtaken, each with its conclusion."""
    # A script that was edited may have been cured. A case stays the same workload.
    current = [finding for finding in findings if about.is_case or finding.about.source == about.source]
    current = [finding for finding in current if not isinstance(finding, Explanation)] or current
    concluded = [(finding, conclude(finding)) for finding in current]
    # A longer run may have shown that what grew in every release is a buffer.
    cleared = [
        _time_of(f) for f, c in concluded if isinstance(f, Runs) and c.outcome == "no leak" and not about.is_case
    ]
    return [(f, c) for f, c in concluded if not c.grows or c.is_blamed or all(at < _time_of(f) for at in cleared)]


def _leading(concluded: list[tuple[Evidence, Conclusion]], about: WorkloadInfo) -> Conclusion:
    """The conclusion to lead with.

    Lasting growth outweighs a higher peak, and both outweigh the rest, of which a script's newest counts.
    """

    def rank(pair: tuple[Evidence, Conclusion]) -> tuple[int, bool, bool, float, int]:
        finding, conclusion = pair
        weight = {"leak": 0, "growing": 1, "higher peak": 2, "no higher peak": 4}.get(conclusion.outcome, 3)
        is_other_package = isinstance(finding, Bisection) and about.package not in (None, finding.package)
        age = 0 if about.is_case or conclusion.is_blamed else -_time_of(finding).timestamp()
        is_blamed = conclusion.is_blamed and not (about.is_case and isinstance(finding, Diff))
        return weight, not is_blamed, is_other_package, age, _ANSWER_ORDER.index(finding.kind)

    (leader, first), *others = sorted(concluded, key=rank)
    # Two packages may each have a window, or one a leak and a higher peak.
    more = [c for f, c in others if c.is_blamed and isinstance(f, Bisection) and isinstance(leader, Bisection)]
    also = [f"Also, {c.outcome}: {c.text}" for c in more]
    return replace(first, detail=" ".join(filter(None, [first.detail, *also])))


def _can_deny(findings: Sequence[Evidence]) -> bool:
    """Whether growth was seen to be no leak, and nothing leaked but an environment that was expected to."""
    runs = [run for finding in findings if isinstance(finding, Runs) for run in finding.runs]
    searches = {conclude(finding).outcome for finding in findings if isinstance(finding, Bisection)}
    is_shown = any(run.is_clean or run.cause for run in runs)
    return (
        (is_shown or bool(searches - {"could not tell"}))
        and "leak" not in searches
        and all(run.as_expected for run in runs if run.grows)
    )


def _with_denial(conclusion: Conclusion, why: str, findings: Sequence[Evidence]) -> Conclusion:
    """The conclusion for a case that says it is no leak, though one of its environments may leak or still grow."""
    if conclusion.outcome == "higher peak":
        return replace(conclusion, detail=f"It is no leak: {why}")
    if conclusion.outcome == "no leak":
        is_bisected = any(isinstance(finding, Bisection) for finding in findings)
        return replace(conclusion, text=why, detail=as_sentence(conclusion.text) * is_bisected)
    runs = (run for finding in findings if isinstance(finding, Runs) for run in finding.runs)
    cause = next(filter(None, (run.cause for run in runs)), "none was found")
    return Conclusion("no leak", why, cause, "Nothing.")


def _with_case_text(conclusion: Conclusion, about: WorkloadInfo, findings: Sequence[Evidence]) -> Conclusion | None:
    """The conclusion in the case's own words. None where the measurements do not bear those out."""
    stated = about.finding or ""
    bisections = [finding for finding in findings if isinstance(finding, Bisection)]
    if denial := _DENIAL.match(stated):
        why = stated[denial.end() :] or "it is bounded."
        return _with_denial(conclusion, why, findings) if _can_deny(findings) else None
    if conclusion.grows or conclusion.outcome == "higher peak":
        if stated and (about.incident or not bisections):
            return replace(conclusion, text=stated, detail=conclusion.detail or as_sentence(conclusion.text))
        return replace(conclusion, detail=f"{conclusion.detail} {stated}".strip())
    # A case about a leak may have been run in its clean environments alone.
    if conclusion.outcome != "could not tell" and any(bisection.as_expected for bisection in bisections):
        return replace(conclusion, detail=stated)
    return None


def _library(about: WorkloadInfo, findings: Sequence[Evidence]) -> str:
    bisected = (finding.package for finding in findings if isinstance(finding, Bisection))
    return (about.library or about.package or next(bisected, "")) if about.is_case else ""


def answer(findings: Sequence[Evidence]) -> Answer:
    """The answer for one workload, from all the findings about it."""
    about, is_surprise = newest_about(findings), any(map(_is_surprise, findings))
    conclusion = _leading(_not_superseded(findings, about), about)
    traces = [f for f in findings if isinstance(f, Explanation) and f.about.source == about.source]
    if conclusion.grows and (traced := traced_cause(traces)):
        advice = conclusion.advice if conclusion.is_blamed else traced[1]
        conclusion = replace(conclusion, cause=traced[0], advice=advice)
    own = None if is_surprise else _with_case_text(conclusion, about, findings)
    if own:
        conclusion = replace(own, cause=about.cause or own.cause, advice=about.advice or own.advice)
    return Answer(
        name=about.name,
        is_case=about.is_case,
        incident=about.incident,
        library=_library(about, findings),
        title=about.title,
        report=about.report,
        topic=about.topic,
        is_stand_in=bool(about.stand_in),
        is_found_here=about.found_here,
        is_surprise=is_surprise,
        has_finding=bool(own),
        verified=max(map(_time_of, findings)).date().isoformat(),
        outcome=conclusion.outcome,
        text=conclusion.text,
        detail=conclusion.detail,
        cause=conclusion.cause,
        advice=conclusion.advice,
    )


# Summary rows


def _most_severe(verdicts: Collection[Verdict]) -> Verdict:
    """The fastest-growing of the worst kind. One that could not be tested counts only if none could."""
    kind = worst_kind([verdict for verdict in verdicts if verdict.kind != "untestable"] or verdicts)
    return max((v for v in verdicts if v.kind == kind), key=lambda verdict: verdict.rate or verdict.ceiling or 0)


def _bisection_rows(bisection: Bisection) -> list[Row]:
    probes = bisection.by_version
    severest = _most_severe(probes.values())
    whole = Row(bisection.about, bisection.verified.date().isoformat(), severest, bisection.answer, bisection.package)
    if bisection.threshold:
        newest = next((probe for probe in reversed(probes.values()) if probe.has_peak), severest)
        whole = replace(whole, verdict=newest, peaks=(newest,))
    rows = [
        replace(
            whole,
            peaks=tuple(probes[v] for v in (window.last_clean, window.first_bad) if v and bisection.threshold),
            verdict=probes[window.first_bad],
            basis=CONFIRMED if window.confirmed else "bisected, not confirmed",
            last_clean=window.last_clean or "",
            first_bad=window.first_bad,
            last_bad=window.last_bad,
            fixed_in=window.first_fixed or "",
            upgrade_to=bisection.upgrade_to,
            pin=bisection.pin,
        )
        for window in bisection.windows
    ]
    return rows or [whole]


def _diff_row(diff: Diff) -> Row:
    verified, names = diff.verified.date().isoformat(), ", ".join(change.name for change in diff.culprits)
    basis = "two environments compared" + ("" if diff.culprits else f", {diff.answer}")
    row = Row(diff.about, verified, diff.bad, basis, names, environments=(diff.bad.env,))
    if diff.threshold:
        return replace(row, peaks=(diff.good, row.verdict) if diff.culprits else (row.verdict,))
    return row


def _bracketing_row(runs: Runs) -> Row | None:
    """A window from environments that pin the case's package, which is looser than a bisection's."""
    known = [(version, run) for run in runs.runs if (version := version_in(run, runs.about.package))]
    bad = [(version, verdict) for version, verdict in known if verdict.kind == "leak"]
    if not bad:
        return None
    first, verdict = min(bad, key=lambda pair: pair[0])
    last = max(version for version, _ in bad)
    clean = [version for version, verdict in known if verdict.is_clean]
    before, after = max((v for v in clean if v < first), default=""), min((v for v in clean if v > last), default="")
    row = Row(runs.about, runs.verified.date().isoformat(), verdict, "not bisected", runs.about.package or "")
    return replace(row, last_clean=str(before), first_bad=str(first), last_bad=str(last), fixed_in=str(after))


def _run_rows(runs: Runs) -> list[Row]:
    """A row for each verdict and cause, since the worst alone would speak for environments that it does not describe.

    Flat environments are controls, and get a row only where there is nothing else.
    """
    if row := _bracketing_row(runs):
        return [row]
    groups: dict[tuple[str, str | None], list[Run]] = {}
    for run in runs.runs:
        groups.setdefault((run.kind, run.cause), []).append(run)
    about, verified = runs.about, runs.verified.date().isoformat()
    basis = "named environments" if about.is_case else "observed" if is_observed(about) else "one environment"
    return [
        Row(about, verified, group[0], basis, about.package or "", environments=tuple(run.env for run in group))
        for (kind, _), group in groups.items()
        if kind != "flat" or len(groups) == 1 or any(run.as_expected is False for run in group)
    ]


def _rows(finding: Evidence) -> list[Row]:
    match finding:
        case Bisection():
            return _bisection_rows(finding)
        case Diff():
            return [_diff_row(finding)]
        case Runs():
            return _run_rows(finding)
        case Explanation():
            day = finding.measured.date().isoformat()
            return [Row(finding.about, day, finding.run, "explained", environments=(finding.env,))]


def summary_rows(findings: Sequence[Evidence]) -> list[Row]:
    """The rows of each workload's strongest kind of finding. Leaks and peaks are ranked separately."""
    rows: list[Row] = []
    for own in by_workload(findings).values():
        about = newest_about(own)
        on_peaks = [finding for finding in own if isinstance(finding, Bisection | Diff) and finding.threshold]
        for alike in ([finding for finding in own if finding not in on_peaks], on_peaks):
            kind = min((finding.kind for finding in alike), key=_ANSWER_ORDER.index, default=None)
            rows += [replace(row, about=about) for finding in alike if finding.kind == kind for row in _rows(finding)]
    return rows
