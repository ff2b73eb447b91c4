"""Names of native functions, as short as they can be and still be searched for."""

import ctypes
import ctypes.util
import functools
import re

_LONGEST = 60
_INNERMOST_BRACKETS = re.compile(r"(?<=[\w:])(?<!operator)<[^<>]*>|(?<!operator)\([^()]*\)|\[abi:\w+\]")
# Rust adds a hash, and a compiler names the parts that it splits off.
_SUFFIX = re.compile(r"::h[0-9a-f]{16}$| \[clone [^]]*\]|\.(?:isra|part|constprop|cold|llvm|lto_priv)\b.*")
_RUST_ESCAPES = {
    "$LT$": "<",
    "$GT$": ">",
    "$u20$": " ",
    "$RF$": "&",
    "$C$": ",",
    "$u7b$": "{",
    "$u7d$": "}",
    "..": "::",
}


@functools.cache
def _runtime() -> ctypes.CDLL | None:
    for name in filter(None, map(ctypes.util.find_library, ("stdc++", "c++abi"))):
        try:
            library = ctypes.CDLL(name)
            library["__cxa_demangle"]
        except (OSError, AttributeError):
            continue
        return library
    return None


def _demangled(symbol: str) -> str:
    if not symbol.startswith("_Z") or (library := _runtime()) is None:
        return symbol
    demangle = library["__cxa_demangle"]
    demangle.restype = ctypes.c_void_p
    if not (address := demangle(symbol.encode(errors="replace"), None, None, None)):
        return symbol
    text = ctypes.string_at(address).decode(errors="replace")
    ctypes.CDLL(None).free(ctypes.c_void_p(address))
    return text


def short_name(symbol: str) -> str:
    """Without parameters, template arguments or a return type."""
    name = _SUFFIX.sub("", _demangled(symbol)).replace("(anonymous namespace)::", "")
    if "$" in name:
        for escape, text in _RUST_ESCAPES.items():
            name = name.replace(escape, text)
        name = name.removeprefix("_")
    while (shorter := _INNERMOST_BRACKETS.sub("", name)) != name:
        name = shorter
    name = re.sub(r" (?:const|volatile|&+)(?=$|::| )", "", name)
    if not name.startswith("<"):
        head, is_operator, tail = name.partition("operator")
        name = head.rpartition(" ")[2] + is_operator + tail
    return name if len(name) <= _LONGEST else "..." + name[3 - _LONGEST :]


def frame(symbol: str, place: str) -> str:
    name = short_name(symbol)
    return f"{name} ({place})" if name and place else name or place
