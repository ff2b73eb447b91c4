"""Finds the containers that may have a bound, and follows their lengths during the run."""

# A container is known by its shape alone. None of the workload's code is run, and nothing that it drops is kept
# alive. leakbisect_buffers.py examines the ones that grew.

import gc
import os
import sys
from _collections import OrderedDict, deque  # type: ignore[import-not-found]
from _functools import _lru_cache_wrapper  # type: ignore[import-not-found]
from _operator import is_not
from _weakref import ref
from itertools import chain, compress, repeat, starmap
from time import monotonic
from types import FunctionType, MemberDescriptorType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any

    Lengths = dict[str, tuple[int, int]]

LruCache = _lru_cache_wrapper
# As unique as id(), which is slow under an audit hook.
_identity = object.__hash__
BOUND_SUFFIXES = [
    *("capacity", "maxlen", "maxsize", "maxitems", "maxentries", "sizelimit"),
    *("buffersize", "bufsize", "memorysize", "memsize", "cachesize", "replaysize"),
]
"""How the name of a bound ends, without case and underscores. The plainest come first."""
_CONTAINERS = (OrderedDict, dict, list, deque, set)
_LIBRARIES = (os.path.dirname(os.__file__), os.path.dirname(__file__))
_MAX_FAMILY, _MAX_WATCHED, _MAX_COLUMNS = 64, 2048, 16
# Each search takes memory for a moment, so a process that has not grown is left alone.
_GROWTH_TO_SEARCH = 128 << 10
_STARTED, _SEARCH_SPACING = monotonic(), 3


def container_type(value: object) -> "Any":
    return next((kind for kind in _CONTAINERS if issubclass(type(value), kind)), None)


def is_bounded_deque(value: object) -> bool:
    return issubclass(type(value), deque) and deque.maxlen.__get__(value) is not None


def length_of(part: "Any") -> int:
    """A container's length. In a list preallocated with None, only the filled part counts."""
    low, high = 0, container_type(part).__len__(part)
    if type(part) is not list or not high or part[-1] is not None:
        return int(high)
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if part[middle] is None else (middle + 1, high)
    return low


def _has_columns(table: "dict[Any, Any]") -> bool:
    """Whether a dict is a few named lists, as in a replay buffer. Each list is then a container of its own."""
    items = list(dict.items(table)) if dict.__len__(table) <= _MAX_COLUMNS else []
    return bool(items) and all(type(key) is str and type(value) is list for key, value in items)


def attributes(owner: object) -> "dict[str, Any]":
    """An object's `__dict__` and slots, read without running any of its code."""
    try:
        found = dict(object.__getattribute__(owner, "__dict__"))
    except AttributeError:
        found = {}
    for base in type(owner).__mro__:
        for name, slot in list(vars(base).items()) if "__slots__" in vars(base) else ():
            if type(slot) is MemberDescriptorType:
                try:  # noqa: SIM105 (contextlib would be one more import in the workload)
                    found[name] = slot.__get__(owner)
                except AttributeError:
                    pass
    return {name: value for name, value in found.items() if type(name) is str}


def _cache_table(cached: "Any") -> "dict[Any, Any]":
    """The dict in which an `lru_cache` keeps its results."""
    return next(held for held in reversed(gc.get_referents(cached)) if type(held) is dict and held is not vars(cached))


def normalised(name: str) -> str:
    return name.lower().replace("_", "")


def user_modules() -> "dict[str, Any]":
    found = {}
    for name, module in list(sys.modules.items()):
        path = vars(module).get("__file__") if type(module) is type(sys) else None
        if type(path) is str and "-packages" + os.sep not in path and not path.startswith(_LIBRARIES):
            found[name] = module
    return found


def _may_state_a_bound(members: "Any") -> bool:
    """Whether a class's members, or the names that its `__init__` uses, include one such as `max_size`."""
    init = members.get("__init__")
    code = init.__code__ if type(init) is FunctionType else None
    text = normalised(" ".join(chain(filter(str.__instancecheck__, members), code.co_names if code else (), [""])))
    return any(word + " " in text for word in BOUND_SUFFIXES)


def _owning_types(users: "dict[str, Any]") -> "set[int]":
    """The identities of the user's classes, of those that name a bound, and of their subclasses."""
    wanted, seen, pending = {_identity(LruCache)}, set(), [(object, False)]
    while pending:
        kind, is_wanted = pending.pop()
        if (id(kind), is_wanted) not in seen:
            seen.add((id(kind), is_wanted))
            members = type.__dict__["__dict__"].__get__(kind)
            module = members.get("__module__")
            is_wanted = is_wanted or kind is deque or (type(module) is str and module in users)
            is_wanted = is_wanted or _may_state_a_bound(members)
            if is_wanted:
                wanted.add(_identity(kind))
            pending += [(child, is_wanted) for child in type.__subclasses__(kind)]
    return wanted


def _objects_whose_type(test: "Callable[[Iterator[type]], Iterable[bool]]") -> "list[Any]":
    """No other thread runs while the rest are held, so its temporary objects die when it expects them to."""
    # The three stages run as one call in C. They call nothing that could run Python and let another thread in: not
    # id(), which calls audit hooks, nor isinstance(), which reads `__class__`.
    everything: "list[Any]" = []
    gather: "Iterable[Any]" = filter(None, map(everything.extend, starmap(gc.get_objects, [()])))
    choose = compress(everything, test(map(type, everything)))
    return list(chain(gather, choose, iter(everything.clear, None)))


def tracked_objects() -> "list[Any]":
    """`gc.get_objects()` without tuples, since a thread that is building one fails if we hold it."""
    return _objects_whose_type(lambda kinds: map(is_not, kinds, repeat(tuple)))


def _instances(types: "set[int]") -> "list[Any]":
    return _objects_whose_type(lambda kinds: map(types.__contains__, map(_identity, kinds)))


def _family(owner: "Any") -> object:
    """A key shared by owners that the same code made, or None if it can have no bound."""
    if type(owner) is LruCache:
        name = str(vars(owner).get("__module__")), str(vars(owner).get("__qualname__"))
        return (id(LruCache), name) if LruCache.cache_info(owner).maxsize else None
    if is_bounded_deque(owner):
        return id(deque), deque.maxlen.__get__(owner)
    if type(owner) is deque or issubclass(type(owner), type):
        return None
    return id(type(owner)), owner.__name__ if type(owner) is type(sys) else ""


class _PseudoWeakRef:
    """Drops its object once nothing else refers to it."""

    def __init__(self, thing: object) -> None:
        self.thing = thing

    def __call__(self) -> "Any":
        if sys.getrefcount(self.thing) <= 2:  # this one, and the argument
            self.thing = None
        return self.thing


class Watched:
    """A bounded deque, an `lru_cache`, or an object or module with containers as attributes."""

    __slots__ = ("family", "first", "number", "owner", "search", "table")

    def __init__(self, owner: "Any", family: object, number: int, search: int) -> None:
        self.family, self.number, self.search = family, number, search
        try:
            self.owner: "Callable[[], Any]" = ref(owner)
        except TypeError:  # it has slots, or is a memoised function of an old Python
            self.owner = _PseudoWeakRef(owner)
        self.table = _cache_table(owner) if type(owner) is LruCache else None
        self.first = self.lengths()

    def parts(self) -> "dict[str, Any]":
        """The owner's containers by attribute name, which is empty for the owner itself."""
        owner = self.owner()
        if owner is None or self.table is not None:
            return {} if owner is None else {"": self.table}
        if is_bounded_deque(owner):
            return {"": owner}
        found = {}
        for name, value in [("", owner), *attributes(owner).items()]:
            if container_type(value) and not is_bounded_deque(value) and name[:2] != "__":
                columns = list(dict.items(value)) if container_type(value) is dict and _has_columns(value) else []
                found.update({f"{name}[{key!r}]": column for key, column in columns} or {name: value})
        return found

    def lengths(self) -> "Lengths":
        """Each part's number of items, and the bytes that it takes without them."""
        return {name: (length_of(part), container_type(part).__sizeof__(part)) for name, part in self.parts().items()}


class Watchlist:
    """The watched containers of this process."""

    def __init__(self, is_enabled: bool) -> None:
        self.reset(is_enabled)

    def reset(self, is_enabled: bool) -> None:
        self.is_enabled = is_enabled
        self.watched: "list[Watched]" = []
        self.searches = self.searches_ordered = self._last_number = self._next_search_heap = 0
        self._next_search_time = 0.0

    def drop_dead(self) -> None:
        self.watched = [each for each in self.watched if each.owner() is not None]

    def search(self) -> None:
        users = user_modules()
        self.searches += 1
        self.drop_dead()
        watched = self.watched
        known = {id(each.owner()) for each in watched}
        counts: "dict[object, int]" = {}
        for owner in [*users.values(), *_instances(_owning_types(users))]:
            try:
                family = _family(owner)
                counts[family] = counts.get(family, 0) + 1
                if family and id(owner) not in known and counts[family] <= _MAX_FAMILY and len(watched) < _MAX_WATCHED:
                    known.add(id(owner))
                    self._last_number += 1
                    new = Watched(owner, family, self._last_number, self.searches)
                    if new.first or type(owner) is type(sys):
                        watched.append(new)
            except Exception:  # an object that is half built, or that another thread is changing
                continue
        # When one kind of owner has many instances, those are what accumulates, and their bounds limit nothing.
        self.watched = [each for each in watched if counts.get(each.family, 0) <= _MAX_FAMILY]

    def is_search_due(self, ordered: int) -> bool:
        """`ordered` is how many searches the harness has asked for so far."""
        is_due = self.is_enabled and ordered > self.searches_ordered
        self.searches_ordered = max(ordered, self.searches_ordered)
        return is_due

    def search_if_grown(self, heap: "int | None") -> None:
        if self.is_enabled and heap is not None and heap >= self._next_search_heap:
            self._next_search_heap = heap + _GROWTH_TO_SEARCH
            self.search()

    def search_before_fork(self) -> None:
        """A search in the child would copy the pages that it inherits."""
        if self.is_enabled and monotonic() >= self._next_search_time:
            self.search()
            self._next_search_time = _STARTED + _SEARCH_SPACING * (monotonic() - _STARTED)

    def changed(self) -> "dict[int, Lengths]":
        """The lengths that differ from the first, by the container's number."""
        found = {}
        for each in self.watched:
            try:
                lengths = each.lengths()
            except (IndexError, RuntimeError):  # another thread is changing it
                continue
            if lengths != each.first:
                found[each.number] = {name: now for name, now in lengths.items() if now != each.first.get(name)}
        return found


# A traced run weighs nothing, and a search's list of all objects would pass for the workload's temporary data.
watchlist = Watchlist("_LEAKBISECT_BUFFERS" in os.environ and "_LEAKBISECT_EXPLAIN" not in os.environ)
