"""From a traced process's raw answer to the parts of an explanation. Pure."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from .._model.explanation import Explanation, Holder, Shares, Site, Tally
from .._model.meters import MEMORY
from .._model.remark import Remark, remark, verbatim
from .plan import UntracedGrowth

_MOST_ROWS = 6
_SMALLEST_SHARE, _SMALLEST_HOLDER = 0.02, 0.08
NOTABLE_SHARE = 0.2
# Any Python process, with our thread in it, moves by about this much between two censuses.
_NOISE_BYTES, _NOISE_COUNT = 4096, 4
# __sizeof__ misses up to about half of what some objects take, so only a wider gap means unseen objects.
_LEAST_SEEN = 0.3
# Of a plain script under tracemalloc, which makes its growth per second smaller.
_GREATEST_SLOWDOWN = 100


def shares(untraced: UntracedGrowth | None, python_part: float | None) -> Shares | None:
    """Rates come from the untraced probe, since tracing takes memory and time of its own."""
    if untraced is None:
        return None
    if untraced.live is None:
        return Shares(None, None, None)
    heap, outside = max(untraced.live, 0), untraced.resident - max(untraced.live, 0)
    # Resident memory lags and leaps, so a small difference says nothing.
    mappings = outside if outside > NOTABLE_SHARE * untraced.resident > 0 else 0.0
    if python_part is None:
        return Shares(None, None, mappings)
    return Shares(heap * python_part, heap * (1 - python_part), mappings)


def parts(found: Shares | None) -> dict[str, float]:
    """Each known share as a part of their sum."""
    known = found.rates if found else {}
    total = sum(known.values())
    return {name: rate / total for name, rate in known.items()} if total else {}


def _tallies(rows: Iterable[Sequence[Any]], most: int) -> tuple[Tally, ...]:
    tallies = sorted(
        (Tally(kind, max(count, 0), size) for kind, count, size in rows if size > 0), key=lambda p: -p.size
    )
    total = sum(tally.size for tally in tallies)
    heavy = [tally for tally in tallies if tally.size >= _SMALLEST_SHARE * total]
    # Python's own containers are in every leak. A library's small objects tell which leak this is.
    telling = [tally for tally in tallies if "." in tally.kind and tally.count > _NOISE_COUNT]
    telling = [tally for tally in telling if tally.count >= _SMALLEST_SHARE * max(p.count for p in tallies)]
    chosen = {*telling[: most // 2]}
    chosen |= {*[tally for tally in heavy if tally not in chosen][: most - len(chosen)]}
    return tuple(tally for tally in tallies if tally in chosen)


def sites(rows: Sequence[dict[str, Any]], scale: float) -> tuple[Site, ...]:
    """`scale` takes the figures from the stretch that they were counted over to the one that is reported."""
    floor = max(_SMALLEST_SHARE * sum(max(row["size"], 0) for row in rows), _NOISE_BYTES / 8)
    return tuple(
        Site(tuple(r["stack"]), max(round(r["count"] * scale), 0), round(r["size"] * scale), r.get("source", ""))
        for r in rows
        if r["size"] >= floor
    )[:_MOST_ROWS]


def _holder(row: dict[str, Any], collects: bool) -> Holder:
    match row["root"]:
        case "orphan":
            path = remark("orphans", type=row["name"], below=row["path"][len(row["name"]) :])
        case "cycle":
            path = remark("cycles", collector_is_on=collects)
        case "local":
            path = remark("local variable", path=row["path"], function=row["place"])
        case _:
            path = verbatim(row["path"])
    return Holder(path, row["root"] not in ("orphan", "cycle"), row["size"], _tallies(row["holds"], 4))


def _unseen(answer: dict[str, Any], python: float, scale: float) -> Iterator[Holder]:
    """Python memory that no object in the census accounts for: leaves that only native code refers to."""
    seen = max(sum(max(size, 0) for _, _, size in answer["types"]), sum(row["size"] for row in answer["holders"]))
    if seen < _LEAST_SEEN * python:
        size = round(python - seen)
        count, data = (round(figure * scale) for figure in answer["arrays"])
        holds = (Tally("numpy.ndarray", count, min(data, size)),) if data > size / 2 else ()
        yield Holder(remark("unseen memory"), False, size, holds)


def _python_growth(answer: dict[str, Any], scale: float) -> float:
    # A table grows in leaps, which the stretch that lines are counted over can miss.
    python: float = max(answer["python"] * scale, sum(size for _, _, size in answer["types"]), 0)
    # Objects that replace untraced ones look like growth, but cannot outgrow the heap.
    return python if answer["live"] is None else min(python, max(answer["live"], 0))


def missed_growth(answer: dict[str, Any], steps: Sequence[int], untraced: UntracedGrowth | None) -> bool:
    """Whether the heap grew far less under tracing than without, so that what the trace shows is something else."""
    if (
        untraced is None
        or untraced.live is None
        or answer["live"] is None
        or untraced.live < NOTABLE_SHARE * untraced.resident
    ):
        return False
    expected = NOTABLE_SHARE * (steps[-1] - steps[0]) or sum(answer["seconds"]) / _GREATEST_SLOWDOWN
    return bool(answer["live"] < max(untraced.live * expected, _NOISE_BYTES))


def _python_part(python: float, live: int | None, untraced: UntracedGrowth | None, steps: int) -> float | None:
    if untraced is None or untraced.live is None or live is None:
        return None
    if live <= _NOISE_BYTES:
        return 0
    # Native code may set something up, once, in a short trace. Steps can be compared with the untraced run's.
    usual = untraced.live * steps
    return min(python / (min(live, usual) if usual > 0 else live), 1)


def _with_objects(found: Explanation, answer: dict[str, Any], python: float, scale: float) -> Explanation:
    holders = [*(_holder(row, answer["collects"]) for row in answer["holders"]), *_unseen(answer, python, scale)]
    floor = max(_SMALLEST_HOLDER * python, _NOISE_BYTES / 2)
    holders = sorted((holder for holder in holders if holder.size >= floor), key=lambda holder: -holder.size)
    types = [
        tally for tally in _tallies(answer["types"], _MOST_ROWS) if tally.count > _NOISE_COUNT or tally.size > floor
    ]
    if sum(tally.size for tally in types) < _SMALLEST_SHARE * python:
        types = []
    if parts(found.shares).get("python", 1) < _SMALLEST_SHARE:
        # Small Python objects that something keeps may own the native memory. Strays are a distraction.
        holders = [holder for holder in holders if holder.reachable]
        types = types if holders else []
    lines = sites(answer["sites"], min(scale, python / max(answer["python"], 1)))
    return replace(found, types=tuple(types), sites=lines, holders=tuple(holders))


def read(
    found: Explanation, answer: dict[str, Any], steps: Sequence[int], untraced: UntracedGrowth | None
) -> Explanation:
    """`steps` are those at which tracing began, was marked and ended. Lines are counted from the mark."""
    first, second = answer["seconds"] if found.verdict.unit == "second" else (steps[1] - steps[0], steps[2] - steps[1])
    scale = (first + second) / second
    python = _python_growth(answer, scale)
    found = replace(
        found,
        traced=first + second,
        shares=shares(untraced, _python_part(python, answer["live"], untraced, steps[2] - steps[0])),
        handles=tuple(Tally(kind, count) for kind, count in answer.get((found.verdict.resource or MEMORY).name, ())),
        notes=(*found.notes, *_reserved(answer, untraced)),
    )
    return _with_objects(found, answer, python, scale) if python > _NOISE_BYTES else found


def fills_reserved_memory(untraced: UntracedGrowth | None) -> bool:
    if untraced is None or untraced.resident <= 0:
        return False
    return max(untraced.address_space, untraced.live or 0) < NOTABLE_SHARE * untraced.resident


def _reserved(answer: dict[str, Any], untraced: UntracedGrowth | None) -> Iterator[Remark]:
    if fills_reserved_memory(untraced):
        yield remark("fills reserved memory", largest=[[row["path"], row["size"]] for row in answer["largest"][:3]])


def is_answered(found: Explanation) -> bool:
    if found.process is None:
        return found.verdict.kind == "flat"
    if not (found.verdict.resource or MEMORY).in_bytes:
        return bool(found.handles)
    return bool(found.place_outside_python or found.holders or found.sites or found.types)
