"""Logs in JSON: Prometheus' answers, TensorBoard's triples, and records such as those of docker stats."""

import re
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any, TypeVar

import msgspec
import numpy as np
import pandas as pd

from .chunks import chunks, compact
from .columns import MOST_SERIES, traces_in
from .delimited import HEAD_ROWS, Sheet
from .trace import LogRequest, LogTrace, listed

_Shape = TypeVar("_Shape")


class _Matrix(msgspec.Struct):
    metric: dict[str, str] = {}
    values: list[tuple[float, float]] = []


class _Matrices(msgspec.Struct):
    result: list[_Matrix] = []


class _Response(_Matrices):
    data: _Matrices | None = None
    error: str = ""


def _decoded(text: str, shape: type[_Shape], request: LogRequest) -> _Shape:
    try:
        return msgspec.json.decode(text, type=shape, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise request.error(f"is JSON that is cut off or of another shape ({error}). Download it again.") from None


def prometheus(text: str, request: LogRequest) -> list[LogTrace]:
    response = _decoded(text.replace('"+Inf"', '"NaN"'), _Response, request)
    if response.error:
        raise request.error(f"holds an error from Prometheus: {response.error}. Mend the query.")
    found = [each for each in (response.data or response).result if each.values]
    if not 0 < len(found) <= MOST_SERIES:
        raise request.error(
            f"holds {len(found):,} series over time. Ask /api/v1/query_range for between 1 and {MOST_SERIES:,}."
        )
    labels = dict.fromkeys(label for each in found for label in each.metric)
    telling = [label for label in labels if len({each.metric.get(label) for each in found}) > 1]
    # An id or an image tells them apart too, but at great length.
    for label in ("pod", "container", "name", "job", "instance"):
        if len({(each.metric.get("__name__"), each.metric.get(label)) for each in found}) == len(found):
            telling = [each for each in telling if each in ("__name__", label)]
            break

    def trace(each: _Matrix) -> LogTrace:
        title = each.metric.get("__name__", "value")
        name = " ".join(filter(None, map(each.metric.get, telling))) or title
        rows = pd.DataFrame(np.array(each.values), columns=["time", "size"])
        return LogTrace(name, title, rows, "time", is_any_metric=True)

    return list(map(trace, found))


def tensorboard(text: str, request: LogRequest) -> list[LogTrace]:
    triples = _decoded(text, list[tuple[float, int, float | None]], request)
    rows = pd.DataFrame(triples, columns=["Wall time", "Step", "Value"])
    return traces_in(Sheet(rows.head(HEAD_ROWS).astype(str), lambda wanted: rows[list(wanted)]), request)


def _arrays(text: str) -> Iterator[str]:
    """The text itself if it is one array. With an object on each line, a few thousand of those at a time."""
    if re.match(r"\s*\[", text):
        yield text
        return
    for chunk in chunks(text):
        lines = [line for line in map(str.strip, chunk.split("\n")) if line[:1] == "{" and line[-1] == "}"]
        yield f"[{','.join(lines)}]"


def records(text: str, request: LogRequest) -> list[LogTrace]:
    first = _decoded(next(_arrays(text)), list[dict[str, Any]], request)[:HEAD_ROWS]
    head = pd.json_normalize(first, sep="/")
    head = head.loc[:, ~head.map(lambda cell: isinstance(cell, list)).any()]
    if head.empty:
        raise request.error("is JSON, but holds no records. `leakbisect judge --help` lists what is read.")

    def nested(array: str, wanted: Sequence[str]) -> pd.DataFrame:
        return pd.json_normalize(_decoded(array, list[dict[str, Any]], request), sep="/").reindex(columns=list(wanted))

    def flat(array: str, wanted: Sequence[str]) -> pd.DataFrame:
        """Several times as fast, since the other fields are never made into objects."""
        names = {f"field{number}": name for number, name in enumerate(wanted)}
        shape = msgspec.defstruct("Row", [(field, object, None) for field in names], rename=names, gc=False)
        rows = _decoded(array, list[shape], request)  # type: ignore[valid-type]
        return pd.DataFrame({name: list(map(attrgetter(field), rows)) for field, name in names.items()}, dtype=object)

    def load(wanted: Sequence[str]) -> pd.DataFrame:
        is_flat = all(re.fullmatch(r"[\w ./%-]+", name) and any(name in each for each in first) for name in wanted)
        parts = ((flat if is_flat else nested)(array, wanted) for array in _arrays(text))
        try:
            return pd.concat((pd.DataFrame(part.apply(compact)) for part in parts), ignore_index=True)
        except TypeError:
            raise request.error(f"has a list or an object in one of {listed([*wanted])}. Mend that record.") from None

    return traces_in(Sheet(head.astype(object).fillna("").astype(str), load, "."), request)
