"""Dataclasses to and from the JSON files of the cache."""

import functools
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter

from . import _cache

T = TypeVar("T")
_SEAL = b',"crc32":'

adapter: Callable[[Any], TypeAdapter[Any]] = functools.cache(TypeAdapter)


def _sealed(body: bytes) -> bytes:
    return b"%s%s%d}\n" % (body, _SEAL, zlib.crc32(body))


def write(path: Path, record: object) -> None:
    _cache.write_atomically(path, _sealed(adapter(type(record)).dump_json(record).removesuffix(b"}")))


def read(path: Path, kind: type[T]) -> T | None:
    """None for a file that is missing or damaged, so that the cache makes it again."""
    try:
        content = path.read_bytes()
        record: T = adapter(kind).validate_json(content)
    except (OSError, ValueError):
        return None
    return record if content == _sealed(content.rpartition(_SEAL)[0]) else None
