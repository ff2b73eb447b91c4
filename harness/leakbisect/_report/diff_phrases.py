"""The words for a diff and for commits, shared by the terminal and the pages. All plain text."""

from collections.abc import Iterator

from .._model.findings import Bisection, Commit, CommitSearch, Diff
from .._model.peaks import Threshold
from . import peak_phrases, phrases
from .wording.changes import changes

_MOST_NAMED = 8


def _peak_headline(diff: Diff, threshold: Threshold) -> str:
    good, bad, low, high = diff.good.env, diff.bad.env, diff.good.probe.verdict, diff.bad.probe.verdict
    if diff.answer == "culprits":
        return f"the peak's rise {peak_phrases.rise(low, high)} comes with {changes(diff.culprits)}."
    return {
        "no rise": f"the peak of {bad} is not above that of {good} by {peak_phrases.margin(threshold)}.",
        "reversed": f"{good} needs more memory than {bad}. Swap --good and --bad.",
        "could not tell": f"could not tell what, if anything, makes {bad} need more memory than {good}.",
    }[diff.answer]


def headline(diff: Diff) -> str:
    if diff.threshold:
        return _peak_headline(diff, diff.threshold)
    good, bad = diff.good.env, diff.bad.env
    return {
        "culprits": f"the leak comes with {changes(diff.culprits)}.",
        "no leak": f"neither {good} nor {bad} leaks.",
        "leaks alike": f"{good} and {bad} leak alike, so no difference between them explains it.",
        "reversed": f"{good} leaks and {bad} does not. Swap --good and --bad.",
        "could not tell": f"could not tell what differs between {good} and {bad}.",
    }[diff.answer]


def explanations(diff: Diff) -> Iterator[str]:
    if diff.answer == "culprits":
        count = len(diff.differences)
        yield f"That is {len(diff.culprits)} of {count} difference{'s' * (count != 1)} between the two."
    yield from peak_phrases.notes(diff)
    if diff.threshold:
        yield from peak_phrases.may_be_a_leak(diff.bad.env, diff.good.probe, diff.bad.probe)
        yield from peak_phrases.method(diff.threshold, (diff.good.probe, diff.bad.probe))
    if diff.answer == "leaks alike":
        yield "Look to the script itself, or to a package that both share: `leakbisect explain` shows what grows."
        yield phrases.buffer_caveat(diff.bad.probe.verdict)


def commit(one: Commit) -> str:
    return f'{one.hash[:12]} "{one.subject}" ({one.day})'


def why_no_commit(search: CommitSearch, bisection: Bisection) -> str | None:
    return peak_phrases.words_in(bisection, search.reason) if search.reason else None


def commit_search(search: CommitSearch, bisection: Bisection) -> str:
    title = "First bad commit" if search.role == "introduced" else "Fixing commit"
    between = f"between {search.older} and {search.newer}"
    if search.commit:
        return f"{title}: {commit(search.commit)}, of {search.count} {between}."
    more = [f"and {len(search.suspects) - _MOST_NAMED} more"] if len(search.suspects) > _MOST_NAMED else []
    suspects = "; ".join([*map(commit, search.suspects[:_MOST_NAMED]), *more])
    return f"{title} {between} not found: {why_no_commit(search, bisection)}" + (
        f" Suspects: {suspects}." if suspects else ""
    )
