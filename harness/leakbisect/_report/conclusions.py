"""Decides what one finding comes to: its outcome, cause and advice. Begin at `conclude`, at the end.

Findings go in and plain values come out, so that rendering has nothing to decide.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

from packaging.version import InvalidVersion, Version

from .._corpus.advice import MOST_CLAUSES, Advice
from .._model.change import PYTHON, changes
from .._model.evidence import Evidence
from .._model.explanation import Explanation
from .._model.findings import WORK_TREE, Bisection, Diff, Run, Runs, Window, WorkloadInfo
from .._model.meters import MEMORY
from .._model.series import ObservedForm
from .._model.verdict import GROWING_KINDS, Verdict, worst_kind
from . import headlines, phrases
from .headlines import headline
from .phrases import share_clause

Outcome = Literal["leak", "growing", "no leak", "higher peak", "no higher peak", "could not tell"]

_NOT_TRACED, _NOT_KNOWN = "not traced yet", "not known"
_EXPLAIN = "Run `leakbisect explain` to find what grows."
_BOUND_IT = "Bound that cache, or check that it fits in memory."
_SEE_PAGE = "Its page says what stood in the way."
_LONGER = "Run it again with a longer --budget."
# The cause, and what to do.
_HARMLESS_CAUSES = {
    "buffer": ("a buffer fills up to its bound", "Check that the full buffer fits in memory."),
    "copy-on-write": ("forked workers copy the pages that they read", "Check that each worker's copy fits in memory."),
    "fragmentation": ("the allocator keeps memory that was freed", "Run `leakbisect explain` to try its settings."),
    "garbage": ("garbage awaits a full collection", "Collect sooner, if the peak matters."),
    "recycled workers": ("each worker leaks until it is replaced", "Keep replacing the workers, or find their leak."),
}


@dataclass(frozen=True)
class Conclusion:
    """What one finding comes to."""

    outcome: Outcome
    text: str
    cause: str
    advice: str
    detail: str = ""
    is_blamed: bool = False
    """Whether it names the release or the change that the growth comes with."""

    @property
    def grows(self) -> bool:
        return self.outcome in GROWING_KINDS


# Questions about one finding


def is_observed(about: WorkloadInfo) -> bool:
    """Whether the workload is a log or a watched process, which we did not launch."""
    return bool(about.start and about.start.form in get_args(ObservedForm))


def may_be_a_buffer(verdict: Verdict) -> bool:
    """Whether growth may be a large buffer, as it may until an experiment has named its cause."""
    return verdict.grows and not (verdict.cause or verdict.library_cache)


def possible_buffer(finding: Runs) -> Verdict | None:
    """The growth that --horizon could show to be a buffer, if there is no clean control and the user gave none."""
    runs = finding.runs
    if runs[0].limits.horizon or any(run.is_clean for run in runs):
        return None
    # No horizon prolongs a run that ended by itself or ran out of memory.
    prolongable = (run for run in reversed(runs) if run.ending not in ("finished", "exhausted"))
    return next(filter(may_be_a_buffer, prolongable), None)


def avoidance(bisection: Bisection) -> str | None:
    """The requirement that excludes the bad releases. None where another package is to blame.

    Where no release is free of every known leak, it excludes only this one.
    """
    blamed = {package for window in bisection.windows for package in window.culprits}
    if not bisection.specifier or (blamed and bisection.package not in blamed):
        return None
    specifier, last = bisection.pin or bisection.specifier, bisection.windows[-1]
    if bisection.is_of_releases and specifier.count(",") >= MOST_CLAUSES:
        specifier = f">={last.first_fixed}" if last.first_fixed else f"<{bisection.windows[0].first_bad}"
    return bisection.package + specifier


def where_to_move(bisection: Bisection) -> str:
    is_fixed = bool(bisection.windows[-1].first_fixed)
    return str(Advice(bisection.package, is_fixed, bisection.upgrade_to, bisection.go_back_to))


def version_in(run: Run, package: str | None) -> Version | None:
    if not (package and (contents := run.contents)):
        return None
    try:
        return Version(contents.python if package == PYTHON else contents.versions.get(package, ""))
    except InvalidVersion:
        return None


# The conclusion of one finding


def _growth_text(verdict: Verdict) -> str:
    if len(verdict.growing) > 1:
        return f"{len(verdict.growing)} processes grow by {phrases.growth(verdict).removesuffix(' in all')}"
    where = phrases.where(verdict)
    return f"{'the main process' if where in ('main', '') else where} grows by {phrases.growth(verdict)}"


def _of_clean(verdict: Verdict) -> Conclusion:
    if verdict.kind == "flat":
        text = f"nothing grows ({phrases.growth(verdict)} over {phrases.run_length(verdict)})."
        return Conclusion("no leak", text, "nothing to explain", "Nothing.")
    cause, advice = _HARMLESS_CAUSES.get(verdict.cause or "", ("warm-up, or a store with a bound", "Nothing."))
    growth = phrases.growth(verdict)
    return Conclusion("no leak", "growth is bounded" + f" ({growth})" * bool(growth) + ".", cause, advice)


def _of_growth(verdict: Verdict, text: str) -> Conclusion:
    conclusion = Conclusion("leak" if verdict.kind == "leak" else "growing", text, _NOT_TRACED, _EXPLAIN)
    if cache := verdict.library_cache:
        return replace(conclusion, cause=share_clause(cache), advice=_BOUND_IT)
    if verdict.cause == "garbage":
        return replace(
            conclusion, cause="garbage that Python does not collect", advice="Break the cycles, or collect them."
        )
    return replace(conclusion, detail="A store that is still filling was not ruled out." * (verdict.kind == "growing"))


def _of_verdicts(verdicts: Mapping[str, Verdict]) -> Conclusion:
    """The worst of the verdicts, which are by environment, and where it holds."""
    kind = worst_kind(verdicts.values())
    names = [name for name, verdict in verdicts.items() if verdict.kind == kind]
    verdict = verdicts[names[0]]
    among = f" in the environment{'s' * (len(names) > 1)} {', '.join(names)}" * (len(verdicts) > 1)
    if verdict.grows:
        # One figure must not speak for environments that grow at other rates.
        others = "".join(f", and by {phrases.growth(verdicts[name])} in {name}" for name in names[1:])
        first = f" in the environment {names[0]}" * (len(verdicts) > 1)
        return _of_growth(verdict, f"{_growth_text(verdict)}{first}{others}.")
    if verdict.is_clean:
        return _of_clean(verdict)
    reason = phrases.as_sentence(verdict.reason or "")
    if kind == "untestable":
        advice = "Read the output on its page, and run it again."
        return Conclusion("could not tell", f"it did not run{among}.", _NOT_KNOWN, advice, reason)
    text = f"{_growth_text(verdict)}{among}, and may yet stop." if verdict.rate else f"the run{among} did not settle."
    cause = f"it looks as if {_HARMLESS_CAUSES[verdict.cause][0]}" if verdict.cause in _HARMLESS_CAUSES else _NOT_KNOWN
    return Conclusion("could not tell", text, cause, _LONGER, reason)


def _of_observed(finding: Runs) -> Conclusion:
    """A log or a watched process cannot be run again or explained, so the advice differs."""
    conclusion = _of_verdicts({run.env: run for run in finding.runs})
    if conclusion.outcome == "no leak":
        return conclusion
    worst = worst_kind(finding.runs)
    run, *alike = (run for run in finding.runs if run.kind == worst)
    more = f", like {len(alike)} more series" * bool(alike)
    text = f"{phrases.where(run) or run.env} grows by {phrases.growth(run)}{more}"
    if not run.grows:
        text = f"{text}, and may yet stop" if run.rate else f"{run.env} did not settle it"
    advice = "Measure its live heap with `leakbisect run`." if run.grows else "Record it for longer."
    return replace(conclusion, text=f"{text}.", advice=_SEE_PAGE if run.kind == "untestable" else advice)


def _brief_window(window: Window) -> str:
    what = f" ({window.resource.noun}s)" * (window.resource != MEMORY)
    fixed = f"fixed in {window.first_fixed}" if window.first_fixed else "not fixed in any release tested"
    first = window.first_bad + " (the oldest measured)" * (not window.last_clean)
    last = f" to {window.last_bad}" * (window.last_bad != window.first_bad)
    return f"{first}{last}{what}, {fixed}"


def _has_exact_edges(bisection: Bisection, window: Window) -> bool:
    """Whether no undecided release lies next to the window. An open start is qualified in its own words."""
    is_start_exact, is_end_exact = headlines.exact_edges(bisection, window)
    return is_end_exact and (is_start_exact or not window.last_clean)


def _windows_text(bisection: Bisection) -> str:
    """The windows in brief, unless an edge needs the qualifications of the whole headline."""
    edges = [edge for window in bisection.windows for edge in window.edges]
    is_simple = all(window.confirmed and _has_exact_edges(bisection, window) for window in bisection.windows)
    is_simple = is_simple and bisection.of_conda != "variants"
    if bisection.threshold or not is_simple or any(headlines.other_cause(bisection.package, e) for e in edges):
        return headline(bisection)
    return f"{bisection.package} {'; and '.join(map(_brief_window, bisection.windows))}."


def _release_advice(bisection: Bisection, windows: Sequence[Window]) -> str:
    if (blamed := [name for window in windows for name in window.culprits]) and bisection.package not in blamed:
        return f"Bisect {blamed[0]} next."
    if bisection.of_conda and (bisection.specifier.startswith("=") or not bisection.upgrade_to):
        return f"Install {avoidance(bisection)}."
    return where_to_move(bisection) + " Report it upstream." * (not (windows[-1].first_fixed or bisection.about.report))


def _of_windows(bisection: Bisection) -> Conclusion:
    text, undoubted = _windows_text(bisection), [window for window in bisection.windows if not window.is_doubted]
    if not undoubted:
        return Conclusion("could not tell", text, _NOT_KNOWN, _LONGER)
    edges = [edge for window in undoubted for edge in window.edges]
    commits = [s.commit for window in undoubted for s in window.commits if s.commit and s.role == "introduced"]
    culprits = ", ".join(dict.fromkeys(change.name for edge in edges for change in edge.culprits))
    cause = f"commit {headlines.commit_title(commits[0])}" if commits else f"a change in {culprits}"
    advice = _release_advice(bisection, undoubted)
    conclusion = Conclusion("leak", text, cause if culprits else _NOT_TRACED, advice, is_blamed=True)
    if bisection.threshold:
        return replace(conclusion, outcome="higher peak")
    rate = phrases.growth(bisection.by_version[undoubted[0].first_bad])
    return replace(conclusion, detail=f"{rate} in {undoubted[0].first_bad}.")


def commit_advice(bisection: Bisection) -> str:
    window = bisection.windows[0]
    if blamed := headlines.blamed_dependencies(bisection):
        return f"Keep {' and '.join(change.name for change in blamed)} as in {window.last_clean}."
    newer = "" if window.first_bad == WORK_TREE else f" {window.first_bad}"
    return f"Read the change: git diff {window.last_clean}{newer}"


def _of_commits(bisection: Bisection) -> Conclusion:
    outcome: Outcome = "higher peak" if bisection.threshold else "leak"
    cause, advice = headlines.blamed_commit(bisection.windows[0]), commit_advice(bisection)
    return Conclusion(outcome, headline(bisection), cause, advice, is_blamed=True)


def _of_bisection(bisection: Bisection) -> Conclusion:
    if bisection.windows:
        return _of_commits(bisection) if bisection.of_commits else _of_windows(bisection)
    package, text = bisection.package, headline(bisection).removeprefix("could not tell: ")
    verdicts = bisection.by_version
    match bisection.answer:
        case "no leak":
            clean = [verdict for verdict in verdicts.values() if verdict.is_clean]
            tested = f"the {len(clean)} releases" if len(clean) > 1 else "the one release"
            strongest = max(clean, key=lambda verdict: (bool(verdict.cause), verdict.kind == "bounded"))
            text = text if bisection.of_commits else f"none showed in {tested} of {package} that ran."
            return replace(_of_clean(strongest), text=text)
        case "leaks alike":
            version = next(version for version, verdict in reversed(verdicts.items()) if verdict.kind == "leak")
            detail = f"{phrases.growth(verdicts[version])} in {version}."
            return Conclusion("leak", text, _NOT_TRACED, _EXPLAIN, detail)
        case "gradual rise":
            advice = f"Stay on an older {package} if memory is short."
            return Conclusion("higher peak", text, "many small rises", advice)
        case "no rise":
            return Conclusion("no higher peak", text, "nothing to explain", "Nothing.")
        case _:
            return Conclusion("could not tell", text, _NOT_KNOWN, _SEE_PAGE)


def _of_diff(diff: Diff) -> Conclusion:
    text, bad = headline(diff), diff.bad
    match diff.answer:
        case "culprits":
            names = " and ".join(change.name for change in diff.culprits)
            advice = f"Keep {names} as in {diff.good.env}."
            if diff.threshold:
                return Conclusion("higher peak", text, changes(diff.culprits), advice, is_blamed=True)
            text = f"{_growth_text(bad)} in {diff.bad.env}, unlike {diff.good.env}."
            return Conclusion("leak", text, changes(diff.culprits), advice, is_blamed=True)
        case "no leak":
            return replace(_of_clean(bad), text=text)
        case "leaks alike":
            return Conclusion("leak", text, _NOT_TRACED, _EXPLAIN, f"{phrases.growth(bad)} in {diff.bad.env}.")
        case "no rise":
            return Conclusion("no higher peak", text, "nothing to explain", "Nothing.")
        case "reversed":
            advice = "Swap --good and --bad."
            outcome: Outcome = "higher peak" if diff.threshold else "leak"
            return Conclusion(outcome, text.removesuffix(f" {advice}"), _NOT_TRACED, advice)
        case _:
            return Conclusion("could not tell", text.removeprefix("could not tell "), _NOT_KNOWN, _SEE_PAGE)


def traced_cause(explanations: Sequence[Explanation]) -> tuple[str, str] | None:
    """The cause and the advice from the newest explanation that has them."""
    for explanation in sorted(explanations, key=lambda explanation: explanation.measured, reverse=True):
        if cache := explanation.run.library_cache:
            return share_clause(cache), _BOUND_IT
        is_traced = explanation.answered and not explanation.cause and explanation.verdict != "flat"
        if is_traced and (what := headlines.what_grows(explanation)):
            advice = (
                f"Bisect {explanation.suspects[0]} next." if explanation.suspects else "Release what accumulates there."
            )
            return what.removeprefix("What accumulates: "), advice
    return None


def _of_explanation(explanation: Explanation) -> Conclusion:
    conclusion = _of_verdicts({explanation.env: explanation.run})
    if best := explanation.best_remedy:
        return replace(conclusion, cause=_HARMLESS_CAUSES["fragmentation"][0], advice=f"Use {best.setting}.")
    if conclusion.grows and conclusion.cause == _NOT_TRACED:
        conclusion = replace(conclusion, cause=_NOT_KNOWN, advice="Its page has what was traced.")
    traced = traced_cause([explanation])
    return replace(conclusion, cause=traced[0]) if traced else conclusion


def _environment(run: Run, package: str | None) -> str:
    version = version_in(run, package)
    return f"{run.env} ({package} {version})" if version else run.env


def conclude(finding: Evidence) -> Conclusion:
    match finding:
        case Bisection():
            return _of_bisection(finding)
        case Runs() if is_observed(finding.about):
            return _of_observed(finding)
        case Runs():
            return _of_verdicts({_environment(run, finding.about.package): run for run in finding.runs})
        case Diff():
            return _of_diff(finding)
        case Explanation():
            return _of_explanation(finding)
