"""Sizes and rates, as people type and read them."""

import re

KIB, MIB = 1 << 10, 1 << 20
_SIZE = re.compile(r"\s*(\d{1,20}(?:\.\d*)?|\.\d+)\s*(?:([kmgt])(i?))?(b?)\s*", re.IGNORECASE)


def parse_size(text: str) -> int:
    """`2G`, `2GB` and `2 GiB` all mean 2 * 1024**3, as they do to ulimit and docker."""
    match = _SIZE.fullmatch(text)
    if not match:
        raise ValueError(f"{text!r} is not a size; write it like 2GiB or 500M")
    return int(float(match[1]) * 1024 ** " kmgt".index((match[2] or " ").lower()))


def format_number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def format_bytes(size: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if abs(size) < 1024:
            return f"{format_number(size)} {unit}"
        size /= 1024
    return f"{format_number(size)} GiB"


def per_hour(rate: float, units: float, seconds: float) -> float:
    """A rate per unit, in a run that got through `units` in `seconds`."""
    return rate * units / seconds * 3600 if seconds else 0
