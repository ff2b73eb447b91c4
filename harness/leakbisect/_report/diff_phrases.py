"""The words for a diff and for commits, shared by the terminal and the pages. All plain text."""

from collections.abc import Iterator

from .._model.findings import Commit, CommitSearch, Diff
from . import phrases
from .wording import sentences, words_or_none
from .wording.changes import changes

_MOST_NAMED = 8


def headline(diff: Diff) -> str:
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
    yield from sentences(diff.notes)
    if diff.answer == "leaks alike":
        yield "Look to the script itself, or to a package that both share: `leakbisect explain` shows what grows."
        yield phrases.buffer_caveat(diff.bad.probe.verdict)


def commit(one: Commit) -> str:
    return f'{one.hash[:12]} "{one.subject}" ({one.day})'


def commit_search(search: CommitSearch) -> str:
    title = "First bad commit" if search.role == "introduced" else "Fixing commit"
    between = f"between {search.older} and {search.newer}"
    if search.commit:
        return f"{title}: {commit(search.commit)}, of {search.count} {between}."
    more = [f"and {len(search.suspects) - _MOST_NAMED} more"] if len(search.suspects) > _MOST_NAMED else []
    suspects = "; ".join([*map(commit, search.suspects[:_MOST_NAMED]), *more])
    return f"{title} {between} not found: {words_or_none(search.reason)}" + (
        f" Suspects: {suspects}." if suspects else ""
    )
