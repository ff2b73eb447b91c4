"""The words for differences between two environments, and for lists of releases."""

from collections.abc import Sequence

from ..._model.findings import Change

_MOST_NAMED = 8
_MOST_LISTED = 6


def listed(versions: Sequence[str]) -> str:
    count = len(versions)
    return ", ".join(versions) if count <= _MOST_LISTED else f"{count} releases from {versions[0]} to {versions[-1]}"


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
