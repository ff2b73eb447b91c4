"""Sizes and rates, as people type and read them."""

import re

_SIZE = re.compile(r"\s*(\d{1,20}(?:\.\d*)?|\.\d+)\s*(?:([kmgt])(i?))?(b?)\s*", re.IGNORECASE)


def parse_size(text: str) -> int:
    """`2G`, `2GB` and `2 GiB` all mean 2 * 1024**3, as they do to ulimit and docker."""
    match = _SIZE.fullmatch(text)
    if not match:
        raise ValueError(f"{text!r} is not a size; write it like 2GiB or 500M")
    return int(float(match[1]) * 1024 ** " kmgt".index((match[2] or " ").lower()))


def _three_digits(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def format_bytes(size: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if abs(size) < 1024:
            return f"{_three_digits(size)} {unit}"
        size /= 1024
    return f"{_three_digits(size)} GiB"


def format_amount(amount: float, resource: str | None) -> str:
    return format_bytes(amount) if resource in (None, "memory") else f"{_three_digits(amount)} {resource}"


def format_rate(rate: float, resource: str | None, unit: str) -> str:
    return f"{format_amount(rate, resource)}/{'s' if unit == 'second' else unit}"
