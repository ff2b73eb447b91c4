"""Follows growth down a census's tree to what keeps it. Standard library only, Python 3.6 and later."""

from array import array
from collections import deque
from types import FunctionType, MemberDescriptorType, MethodType

from leakbisect_census import Census, Root, Summary, type_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

_MOST_HOLDERS = 6
_SMALLEST = 256
_SMALLEST_SHARE = 0.04
# With more heavy children than this, they are a collection's items and the collection is the answer.
_MOST_BRANCHES = 6
_DEEPEST_IN_NEW = 2


def growing(census: Census, before: Summary) -> "list[dict[str, Any]]":
    earlier = dict(zip(before.ids, range(len(before.ids))))
    places = array("q", (earlier.get(id(thing), -1) for thing in census.objects))
    del earlier
    weights = array("q", census.sizes)
    for index, place in enumerate(places):
        if place >= 0 and before.type_ids[place] == id(type(census.objects[index])):
            weights[index] = max(weights[index] - before.sizes[place], 0)
        else:
            places[index] = -1
    totals = census.summed(census.sizes)

    def net(index: int) -> "int | None":
        """New objects that only replaced old ones, as in a full cache, come to nothing here."""
        if index in census.roots:
            return totals[index] - before.roots.get(census.roots[index].key, 0)
        return None if places[index] < 0 else totals[index] - before.totals[places[index]]

    grown = sum(census.sizes[census.first :]) - sum(size for _, size in before.types.values())
    return _holders(census, weights, net, max(_SMALLEST, _SMALLEST_SHARE * grown))


def largest(census: Census) -> "list[dict[str, Any]]":
    totals = census.summed(census.sizes)
    return _holders(census, census.sizes, totals.__getitem__, max(1 << 20, 2 * _SMALLEST_SHARE * sum(census.sizes)))


def _holders(
    census: Census, weights: "array[int]", net: "Callable[[int], int | None]", floor: float
) -> "list[dict[str, Any]]":
    totals = census.summed(weights)
    heavy: "dict[int, list[int]]" = {}
    for index in range(census.first, len(totals)):
        if totals[index] >= floor:
            heavy.setdefault(census.parents[index], []).append(index)
    found: "dict[int, int]" = {}
    pending = [(root, totals[root], 0) for root in heavy.get(-1, ())]
    while pending:
        index, ceiling, depth_in_new = pending.pop()
        grown = net(index)
        size = min(totals[index], ceiling if grown is None else grown)
        children = heavy.get(index, [])
        if index in census.roots and census.roots[index].kind in ("orphan", "cycle"):
            followed = [child for child in children if net(child) is not None][:_MOST_BRANCHES]
        elif len(children) > _MOST_BRANCHES and not _is_namespace(census, index):
            followed = []
        else:
            # Something new is the holder only where it stands in for an older self, like a joined string.
            may_enter = depth_in_new < _DEEPEST_IN_NEW and not issubclass(type(census.objects[index]), (list, deque))
            share = 0 if _is_namespace(census, index) else 0.6
            # In a linked list, each new object holds the next of its type.
            others = [c for c in children if type(census.objects[c]) is not type(census.objects[index])]
            entered = [c for c in (others if grown is None else children) if totals[c] > share * totals[index]]
            followed = [c for c in children if net(c) is not None or (may_enter and c in entered)]
        pending += [(child, size, depth_in_new + (net(child) is None)) for child in followed]
        rest = min(size, totals[index] - sum(totals[child] for child in followed))
        if rest >= floor:
            found[index] = rest
    ranked = sorted(found, key=lambda index: -found[index])[:_MOST_HOLDERS]
    owners = array("q", [-1]) * len(totals)
    weighed: "dict[int, list[tuple[int, int, int]]]" = {index: [] for index in found}
    for index, parent in enumerate(census.parents):
        owners[index] = owner = index if index in found else owners[parent] if parent >= 0 else -1
        if owner >= 0 and weights[index]:
            weighed[owner].append((index, weights[index] == census.sizes[index], weights[index]))
    return [
        dict(_path(census, index), size=found[index], holds=[(k, *v) for k, v in census.piles(weighed[index]).items()])
        for index in ranked
    ]


def _is_namespace(census: Census, index: int) -> bool:
    root = census.roots.get(census.parents[index])
    return root is not None and root.kind == "module"


def _path(census: Census, index: int) -> "dict[str, Any]":
    line = []
    while index >= 0:
        line.append(census.objects[index])
        index = census.parents[index]
    root: Root = line.pop()
    line.reverse()
    text, in_namespace = root.name, root.kind == "module"
    for holder, held in zip(line, line[1:]):  # noqa: RUF007 (pairwise needs Python 3.10)
        step = _step(holder, held, in_namespace)
        in_namespace = step == ""
        text += step
    return {"root": root.kind, "name": root.name, "place": root.place, "path": text}


def _attributes(holder: "Any") -> "Iterator[tuple[str, object]]":
    """Read without running any code of the workload's."""
    if type(holder) is MethodType:
        yield "__self__", holder.__self__
    if type(holder) is FunctionType:
        for name in ("__closure__", "__defaults__", "__kwdefaults__"):
            yield name, getattr(holder, name)
    if type(holder).__name__ == "cell":
        yield "cell_contents", holder.cell_contents
    for base in type(holder).__mro__:
        for name, slot in list(vars(base).items()):
            if type(slot) is MemberDescriptorType:
                try:
                    yield name, slot.__get__(holder)
                except AttributeError:
                    continue
    namespace = object.__getattribute__(holder, "__dict__")
    yield "__dict__", namespace
    yield from list(namespace.items())


def _step(holder: "Any", held: object, in_namespace: bool) -> str:
    """How to get from one object to the next; empty for the step to an object's own __dict__."""
    kind = type(holder)
    try:
        if issubclass(kind, dict):
            for key, value in list(dict.items(holder)):
                if value is held and type(key) is str and in_namespace:
                    return "." + key
                if value is held:
                    return "[{}]".format(repr(key) if type(key) in (str, int) and len(repr(key)) < 40 else "...")
        for sequence in (list, tuple, deque):
            if issubclass(kind, sequence):
                items: Any = sequence.__iter__(holder)
                return next(("[{}]".format(i) for i, item in enumerate(items) if item is held), "[...]")
        if issubclass(kind, type) and type(held) is dict:
            return ""
        for name, value in _attributes(holder):
            if value is held:
                return "" if name == "__dict__" else "." + name
    except (AttributeError, RuntimeError, TypeError, ValueError):
        pass
    return ".<{}>".format(type_name(type(held)))
