"""A name for a container that its programmer would know it by. Standard library only, Python 3.6 and later."""

import gc
import os
import sys

from leakbisect_bounds import unmangled
from leakbisect_containers import Memo, attributes, users_modules
from leakbisect_sites import frames_from, is_ours

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FURTHEST, _MOST_HOLDERS = 3, 4


def _module_name(name: str) -> str:
    path = getattr(sys.modules.get(name), "__file__", None) if name in ("__main__", "__mp_main__") else None
    return os.path.splitext(os.path.basename(path))[0] if path else name


def _key_of(thing: object, table: "Any") -> object:
    return next((key for key, value in list(dict.items(table)) if value is thing), None)


def _variable(thing: object, modules: "dict[str, Any]") -> "str | None":
    for name, module in modules.items():
        if type(module) is type(sys) and _key_of(thing, vars(module)):
            return "{}.{}".format(_module_name(name), _key_of(thing, vars(module)))
    return None


def _local(thing: object) -> "str | None":
    for frame in (frame for top in sys._current_frames().values() for frame in frames_from(top)):
        name = not is_ours(frame.f_code.co_filename) and _key_of(thing, dict(frame.f_locals))
        if name and name != "self":
            return "{} in {}()".format(name, frame.f_code.co_name)
    return None


def _held_as(thing: object, ours: "list[object]", further: int) -> "str | None":
    name = _variable(thing, users_modules())
    holders = [] if name else gc.get_referrers(thing)
    holders = [holder for holder in holders if holder is not holders and all(holder is not own for own in ours)]
    for holder in holders:
        members = vars(holder) if isinstance(holder, type) else attributes(holder)
        key = next((key for key, value in list(members.items()) if value is thing), None)
        if key and not is_ours(getattr(sys.modules.get(type(holder).__module__), "__file__", None) or ""):
            return "{}.{}".format((holder if isinstance(holder, type) else type(holder)).__name__, unmangled(key))
    for holder in [each for each in holders if type(each) is dict][:_MOST_HOLDERS]:
        for owner in gc.get_referrers(holder):
            if type(owner) is not type(sys) and attributes(owner).get(str(_key_of(thing, holder))) is thing:
                return "{}.{}".format(type(owner).__name__, unmangled(str(_key_of(thing, holder))))
    name = name or _variable(thing, dict(sys.modules)) or _local(thing)
    for holder in [each for each in holders if isinstance(each, (dict, list, tuple))][:_MOST_HOLDERS]:
        if further and not name:
            outer = _held_as(holder, [*ours, holders], further - 1)
            name = outer and outer + "[...]"
    return name


def name_of(owner: "Any", part: str, is_opaque: bool) -> str:
    """`is_opaque` for a cache or a queue, whose own name says more than that of what is inside it."""
    if type(owner) is Memo:
        return "{}.{}()".format(_module_name(str(owner.__module__)), getattr(owner, "__qualname__", "?"))
    if type(owner) is type(sys):
        return "{}.{}".format(_module_name(owner.__name__), part)
    if part and not is_opaque:
        return "{}.{}".format(type(owner).__name__, unmangled(part))
    return _held_as(owner, [], _FURTHEST) or "a " + type(owner).__name__
