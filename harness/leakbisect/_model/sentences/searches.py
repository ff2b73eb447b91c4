"""What bisections, diffs and searches for commits remark on, and what a case expects."""

from collections.abc import Callable, Sequence
from typing import Any

from ..change import Change, changes
from ..meters import resource_named

_LONGER = "Try a longer --budget."
_MOST_LISTED = 6


def listed(versions: Sequence[str]) -> str:
    count = len(versions)
    return ", ".join(versions) if count <= _MOST_LISTED else f"{count} releases from {versions[0]} to {versions[-1]}"


def _few(names: Sequence[str]) -> str:
    return ", ".join(names[:_MOST_LISTED]) + f" and {len(names) - _MOST_LISTED} more" * (len(names) > _MOST_LISTED)


def _expected_verdict(
    verdicts: list[str],
    min_rate: float | None,
    max_rate: float | None,
    resource: str | None,
    process: str | None,
    measured_resource: str,
    unit: str,
    named_cause: str = "",
) -> str:
    bounds = (("at least", min_rate), ("at most", max_rate))
    measured = resource_named(measured_resource)
    rates = (f"{word} {measured.format_rate(rate, unit)}" for word, rate in bounds if rate is not None)
    parts = [" or ".join(verdicts), *rates, resource and f"of {resource}", process and f"in {process}"]
    return ", ".join(filter(None, [*parts, named_cause and f"with the cause {named_cause}"]))


def _expected_windows(windows: list[list[str | None]]) -> str:
    texts = (
        f"{last_clean or 'none'} clean, {first_bad} to {last_bad} leaking, {first_fixed or 'none'} fixed"
        for last_clean, first_bad, last_bad, first_fixed in windows
    )
    return "; ".join(texts) or "no leak"


def _several_causes(causes: list[list[list[Any]]]) -> str:
    groups = ([Change(name, good, bad, kind) for name, good, bad, kind in cause] for cause in causes)
    return f"Each of these leaks on its own: {'; '.join(map(changes, groups))}."


def _copy_differs(side: str, verdict: str, cause: str = "") -> str:
    if verdict == "inconclusive":
        return f"Run again, the {side} side was inconclusive: {cause}."
    return (
        f"Installed anew from its versions, the {side} side is {verdict}{f' ({cause})' * bool(cause)}, so mixing the "
        "two would prove nothing. Look for edited files or builds from elsewhere, or try a longer --budget."
    )


def _tag_differs(version: str, verdict: str, cause: str = "") -> str:
    outcome = cause or f"its verdict is {verdict}, unlike the published release's"
    return (
        f"the tag of {version}, built here: {outcome.rstrip('.')}. Give what its build needs with --build-with and "
        "--build-setenv."
    )


_OTHER_CAUSES = "Look to the workload itself, a dependency or the interpreter: `leakbisect explain` shows what grows."
_OLDER = "Give an older --good, or leave it out to have one looked for."


def _end_undecided(end: str, verdict: str) -> str:
    if verdict == "untestable":
        return f"the workload does not run at {end}."
    return f"the run at {end} was {verdict}. Try a longer --budget."


def _good_undecided(good: str, bad: str, verdict: str) -> str:
    if verdict == "untestable":
        return f"the workload does not run at {good}. Give a newer --good, or leave it out to have one looked for."
    return f"the run at {good} was not long or sharp enough to stand against {bad}. Try a longer --budget."


def _no_end_leaks(good: str, bad: str) -> str:
    subject = f"neither {good} nor {bad} leaks" if good else f"nothing leaks at {bad}"
    return f"{subject}, so there is no commit to find. If the leak shows late, try a longer --budget."


def _already(oldest: str, peak: bool) -> str:
    return f"{'the peak is already as high' if peak else 'the leak is already there'} at {oldest}"


def _ends_alike(good: str, bad: str, peak: bool) -> str:
    if peak:
        return f"the peak of {bad} is not clearly above that of {good}. {_OLDER}"
    return f"both {good} and {bad} leak alike, so no commit between them is to blame. {_OLDER}"


def _history_alike(oldest: str, bad: str, peak: bool) -> str:
    if peak:
        return f"the peak of {bad} is not clearly above that of any commit tried, back to the first, {oldest}."
    return f"every commit that was tried leaks alike, from {bad} back to the first, {oldest}. {_OTHER_CAUSES}"


SENTENCES: dict[str, Callable[..., str]] = {
    "expected verdict": _expected_verdict,
    "expected windows": _expected_windows,
    # diff on a suite
    "tests leak faster": lambda tests: f"These leak on both sides, and faster on the bad one: {_few(tests)}.",
    "tests leak alike": lambda tests: f"These leak alike on both sides: {_few(tests)}.",
    # bisect
    "hint did not hold": lambda hint, version, verdict: (
        f"--{hint} {version} did not hold: its verdict is {verdict}. The search went by the measurements."
    ),
    "no dates": lambda: "The index gives no dates, so other packages were resolved as of today.",
    "scanned too briefly": lambda versions: (
        f"Scanned too briefly to show this leak, and so not counted as measured: {listed(versions)}."
    ),
    "only short runs grew": lambda leaking, runs: (
        f"it grew in {leaking} of {runs} runs, but in no long one, so it may leak intermittently"
    ),
    "long run too coarse": lambda: "a short run grew, and the long one was too coarse to bear that out or to refute it",
    "too coarse to advise": lambda: "it did not grow, but the run was too coarse to rule out the window's leak",
    "not compiled": lambda versions, failed: (
        f"Not tried, since they would have to be compiled and the later {listed(failed)} failed: {listed(versions)}."
    ),
    "intermittent": lambda label, leaking, runs: f"Intermittent: {label} leaked in {leaking} of {runs} runs.",
    "one patch of each": lambda: (
        "One patch release of each minor version was tried. To try the others, name a patch in the range."
    ),
    "no earlier patches": lambda versions: (
        f"Neither this machine nor conda-forge has the patch releases before {', '.join(versions)}."
    ),
    # diff
    "good side too brief": lambda: f"The good side's run ended before the bad side's leak had shown. {_LONGER}",
    "culprits confirmed": lambda undoing_mends: (
        "Confirmed: this alone makes the good side leak"
        + ("; undoing it on the bad side removes the leak." if undoing_mends else ".")
    ),
    "several causes": _several_causes,
    "another cause": lambda: "With this undone the bad side still leaks, for a cause that was not found.",
    "brought along": lambda packages: (
        f"That change brings in what it needs, and the leak may be in there: {_few(packages)}."
    ),
    "too many mixes": lambda: (
        "Too many mixes could not be tested, so a smaller set may do. Compare two closer environments."
    ),
    "smaller sets undecided": lambda: f"Some smaller sets were inconclusive, so fewer changes may do. {_LONGER}",
    "only in combination": lambda: "They leak only in combination: with any one of them undone, the leak is gone.",
    "move together": lambda: "They move together: some do not install or run without the others.",
    "no differences": lambda: "Both come to the same versions, variables and arguments.",
    "copy differs": _copy_differs,
    "culprits not confirmed": lambda: f"The smallest set that was found did not leak when it was run again. {_LONGER}",
    "other files": lambda packages: (
        f"Installed at one version but from different files: {', '.join(packages)}. Compare those builds."
    ),
    "cannot be mixed": lambda error: (
        f"The leak is real, but the environments cannot be copied to mix them: {error} Mend that conflict."
    ),
    "other side does not run": lambda other: f"it was not measured, since {other} does not run",
    "mixes interrupted": lambda good, bad, count, mix: (
        f"{bad} is clearly worse than {good}, but the search among their differences ({count}) was interrupted."
        + f" The last mix that was as bad, which is not confirmed: {mix}." * bool(mix)
    ),
    # bisect --repo
    "commits interrupted": lambda older="", newer="", count=0: (
        "the search was interrupted."
        + f" By runs that are not confirmed, the change comes after {older} and by {newer}; commits left: {count}."
        * bool(count)
    ),
    "edge not confirmed": lambda package: f"changing {package} alone was not shown to carry the leak.",
    "no tag": lambda version: f"no one tag names {version}. Tag its commit v{version} in a clone, and pass that.",
    "tag differs": _tag_differs,
    "no shared history": lambda: "the two tags share no history. Give --repo the repository that both were made in.",
    "leak on a branch": lambda fork, older, newer: (
        f"their branches part at {fork[:12]}, which does not leak, so the leak came in on the branch of {older} and "
        f"{newer} may never have had it. Compare the two with `git log`."
    ),
    "no ancestor alike": lambda older, newer: (
        f"no ancestor of {newer} that builds behaves like {older}, which is on a branch."
    ),
    "commit not confirmed": lambda commit: f"a second run did not bear out {commit[:12]}. {_LONGER}",
    "untestable neighbours": lambda: "commits next to it do not build or run.",
    # bisect .
    "end undecided": _end_undecided,
    "good undecided": _good_undecided,
    "no end leaks": _no_end_leaks,
    "older undecided": lambda oldest, peak: (
        f"{_already(oldest, peak)}, and the older commits that were tried could not be judged."
    ),
    "ends reversed": lambda good, bad: f"the leak is in {good} and not in {bad}, so a commit between them fixed it.",
    "ends alike": _ends_alike,
    "history alike": _history_alike,
    "end differs": lambda version, verdict, cause="": (
        f"another run of {version} was {verdict}, unlike its first. {cause or 'Try a longer --budget.'}"
    ),
    "no commit": lambda cause: f"the two ends differ, but no commit between them was confirmed: {cause}",
    "shallow clone": lambda oldest, peak: (
        f"{_already(oldest, peak)}, where this shallow clone ends. Get the rest with `git fetch --unshallow`."
    ),
    "dependencies interrupted": lambda: "It is not known yet whether its own code or a dependency is to blame.",
    "own workloads": lambda: (
        "Each commit ran its own copy of the workload, since today's told none apart. So the cause may be in the "
        "workload's files, or in what they began to call."
    ),
}
