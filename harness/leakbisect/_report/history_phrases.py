"""The words for a search through the user's own history, shared by the terminal and the pages. All plain text."""

from collections.abc import Iterator

from .._model.findings import WORK_TREE, Bisection, Change, Commit, Window, short_hash
from .._model.meters import MEMORY
from .._model.remark import Remark
from . import diff_phrases, peak_phrases
from .wording.changes import changes

_MOST_NAMED = 12


def _reason(bisection: Bisection) -> Remark | None:
    """Where no commit is named, the first note says why."""
    return None if bisection.windows else next(iter(bisection.notes), None)


def _some(names: list[str], joint: str) -> str:
    more = [f"and {len(names) - _MOST_NAMED} more"] * (len(names) > _MOST_NAMED)
    return joint.join([*names[:_MOST_NAMED], *more])


def _commit(commit: Commit) -> str:
    return "the uncommitted changes" if commit.hash == WORK_TREE else f"commit {diff_phrases.commit(commit)}"


def dependencies(bisection: Bisection) -> list[Change]:
    """Those whose change carries the leak, where the commit's own code does not."""
    culprits = (change for window in bisection.windows for edge in window.edges for change in edge.culprits)
    return [change for change in culprits if change.package != bisection.package]


def _effect(bisection: Bisection, window: Window) -> str:
    if bisection.threshold:
        low, high = (bisection.probes[label].verdict for label in (window.last_clean or "", window.first_bad))
        return f"raised the peak {peak_phrases.rise(low, high)}"
    return "introduced a leak" if window.resource == MEMORY else f"introduced a {window.resource.noun} leak"


def culprit(bisection: Bisection) -> str:
    window = bisection.windows[0]
    search = window.commits[0]
    if search.commit:
        return _commit(search.commit)
    return f"one of {len(search.suspects)} commits from {short_hash(search.suspects[0].hash)} to {window.first_bad}"


def headline(bisection: Bisection) -> str:
    if not bisection.windows:
        reason = _reason(bisection)
        doubt = "could not tell: " * (bisection.answer == "could not tell")
        return doubt + (peak_phrases.words_in(bisection, reason) if reason else bisection.answer)
    through = f", with {changes(blamed)}" if (blamed := dependencies(bisection)) else ""
    return f"{culprit(bisection)} {_effect(bisection, bisection.windows[0])}{through}."


def advice(bisection: Bisection) -> str:
    window = bisection.windows[0]
    if blamed := dependencies(bisection):
        return f"Keep {' and '.join(change.package for change in blamed)} as in {window.last_clean}."
    newer = "" if window.first_bad == WORK_TREE else f" {window.first_bad}"
    return f"Read the change: git diff {window.last_clean}{newer}"


def _of_window(bisection: Bisection, window: Window) -> Iterator[str]:
    search, edge = window.commits[0], window.edges[0]
    effect = "has the higher peak than" if bisection.threshold else "leaks, unlike"
    yield f"Changed files: {_some(list(search.files), ', ') or 'none'}."
    if search.suspects:
        yield (
            "Those before the last do not build or run, or could not be judged: "
            f"{_some(list(map(_commit, search.suspects)), '; ')}."
        )
    python = f" (Python {edge.python})" if edge.python else ""
    newer = f"the {WORK_TREE}" if edge.bad == WORK_TREE else edge.bad
    yield f"Confirmed: {newer} {effect} {edge.clean}, {edge.agreeing} runs of {edge.runs}{python}."
    if edge.differences:
        blamed, count = dependencies(bisection), len(edge.differences)
        which = f"Of {count} that changed, the culprit is {changes(blamed)}." if blamed and count > 1 else ""
        which = which if blamed else f"No one change could be blamed among {changes(edge.differences)}."
        yield f"Its own code is clean among the packages that it had before. {which}".strip()


def explanations(bisection: Bisection) -> Iterator[str]:
    """What a reader needs beside the headline and the table."""
    for window in bisection.windows:
        yield from _of_window(bisection, window)
    if bisection.threshold:
        yield from peak_phrases.method(bisection.threshold, bisection.probes.values())
    yield from (peak_phrases.words_in(bisection, note) for note in bisection.notes if note is not _reason(bisection))
    for window in bisection.windows:
        with_its_start = window.commits[0].count + 1
        yield f"Measured {len(bisection.probes)} commits. The range {bisection.range} has {with_its_start}."
