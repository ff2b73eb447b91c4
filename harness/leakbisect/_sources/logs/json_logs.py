"""Logs in JSON: Prometheus' answers, TensorBoard's triples, and records such as those of docker stats."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import msgspec
import pandas as pd

from .columns import MOST_SERIES, traces_in
from .delimited import HEAD_ROWS, Sheet
from .trace import LogRequest, Trace

_Shape = TypeVar("_Shape")
_CHUNK = 4 << 20


class _Matrix(msgspec.Struct):
    metric: dict[str, str] = {}
    values: list[tuple[float, str | float]] = []


class _Results(msgspec.Struct):
    result: list[_Matrix] = []


class _Response(_Results):
    data: _Results | None = None
    error: str = ""


def _decoded(text: str, shape: type[_Shape], request: LogRequest) -> _Shape:
    try:
        return msgspec.json.decode(text, type=shape)
    except (msgspec.DecodeError, RecursionError) as error:
        raise request.error(f"is JSON that is cut off or of another shape ({error}). Download it again.") from None


def prometheus(text: str, request: LogRequest) -> list[Trace]:
    response = _decoded(text, _Response, request)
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

    def trace(each: _Matrix) -> Trace:
        title = each.metric.get("__name__", "value")
        name = " ".join(filter(None, map(each.metric.get, telling))) or title
        rows = pd.DataFrame(each.values, columns=["time", "size"])
        return Trace(
            name, title, rows.assign(size=pd.to_numeric(rows["size"], errors="coerce")), "time", is_any_metric=True
        )

    return list(map(trace, found))


def tensorboard(text: str, request: LogRequest) -> list[Trace]:
    triples = _decoded(text, list[tuple[float, int, float | str | None]], request)
    rows = pd.DataFrame(triples, columns=["Wall time", "Step", "Value"])
    return traces_in(Sheet(rows.head(HEAD_ROWS).astype(str), lambda wanted: rows[list(wanted)]), request)


def _batches(text: str, request: LogRequest) -> Iterator[list[dict[str, Any]]]:
    """Of one array, or of an object on each line."""
    if re.match(r"\s*\[", text):
        yield _decoded(text, list[dict[str, Any]], request)
        return
    start = 0
    while start < len(text):
        end = text.find("\n", start + _CHUNK) + 1 or len(text)
        lines = re.findall(r"(?m)^ *(\{.*\}) *$", text[start:end])
        yield _decoded(f"[{','.join(lines)}]", list[dict[str, Any]], request)
        start = end


def records(text: str, request: LogRequest) -> list[Trace]:
    head = pd.json_normalize(next(_batches(text, request))[:HEAD_ROWS], sep="/")
    if head.empty:
        raise request.error("is JSON, but holds no records. `leakbisect judge --help` lists what is read.")

    def load(wanted: Sequence[str]) -> pd.DataFrame:
        def part(batch: list[dict[str, Any]]) -> pd.DataFrame:
            is_flat = all("/" not in name or any(name in record for record in batch) for name in wanted)
            rows = pd.DataFrame(batch, columns=list(wanted)) if is_flat else pd.json_normalize(batch, sep="/")
            rows = rows.reindex(columns=list(wanted))
            # A cell may be a list, which cannot be compared.
            return rows.assign(**{n: rows[n].map(str, na_action="ignore") for n in wanted if rows[n].dtype == object})

        return pd.concat(map(part, _batches(text, request)), ignore_index=True)

    return traces_in(Sheet(head.fillna("").astype(str), load, "."), request)
