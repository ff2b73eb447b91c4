"""Dataclasses to and from JSON files."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter

from . import _cache

T = TypeVar("T")

adapter: Callable[[Any], TypeAdapter[Any]] = functools.cache(TypeAdapter)


def write(path: Path, record: object) -> None:
    _cache.write_atomically(path, adapter(type(record)).dump_json(record) + b"\n")


def read(path: Path, kind: type[T]) -> T | None:
    """None for a file that is missing or damaged, so that the cache makes it again."""
    try:
        record: T = adapter(kind).validate_json(path.read_bytes())
    except (OSError, ValueError):
        return None
    return record
