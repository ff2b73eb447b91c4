"""What a search through the user's own history remarks on. Where it names no commit, one of these is its headline."""

from collections.abc import Callable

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
    "own workloads": lambda: (
        "Each commit ran its own copy of the workload, since today's told none apart. So the cause may be in the "
        "workload's files, or in what they began to call."
    ),
}
