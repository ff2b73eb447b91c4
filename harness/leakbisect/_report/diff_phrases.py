"""The words for a diff and for commits, shared by the terminal and the pages. All plain text."""

from collections.abc import Iterator, Sequence

from .._model.findings import Change, Commit, CommitSearch, Diff
from . import phrases

_MOST_NAMED = 8


def change(one: Change) -> str:
    if one.kind == "arguments":
        return f"the arguments, from {one.good or 'none'} to {one.bad or 'none'}"
    if one.kind == "variable":
        before, after = ("unset" if value is None else repr(value) for value in (one.good, one.bad))
        return f"the variable {one.package}, from {before} to {after}"
    if one.good is None:
        return f"adding {one.package} {one.bad}"
    if one.bad is None:
        return f"removing {one.package} {one.good}"
    return f"{one.package} {one.good} to {one.bad}"


def changes(several: Sequence[Change]) -> str:
    added = [c for c in several if c.kind == "package" and c.good is None]
    removed = [c for c in several if c.kind == "package" and c.bad is None]
    words = [change(c) for c in several]
    if len(added) == len(removed) == 1:
        words = [change(c) for c in several if c not in (*added, *removed)]
        words.insert(0, f"{added[0].package} {added[0].bad} in place of {removed[0].package} {removed[0].good}")
    more = [f"{len(words) - _MOST_NAMED} more"] if len(words) > _MOST_NAMED else []
    return " and ".join([*words[:_MOST_NAMED], *more])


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
    yield from diff.notes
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
    return f"{title} {between} not found: {search.reason}" + (f" Suspects: {suspects}." if suspects else "")
