"""From a traced process's raw answer to the parts of an explanation. Pure."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from .._evidence.explanation import Explanation, Holder, Pile, Shares, Site
from .._units import format_bytes
from .plan import Course

_MOST_ROWS = 6
_SMALLEST_SHARE = 0.02
NOTABLE_SHARE = 0.2
# Any Python process, with our thread in it, moves by about this much between two censuses.
_NOISE_BYTES, _NOISE_COUNT = 4096, 4
# __sizeof__ misses up to about half of what some objects take, so only a wider gap means unseen objects.
_LEAST_SEEN = 0.3


def shares(course: Course | None, python_part: float | None) -> Shares | None:
    """Rates come from the untraced probe, since tracing takes memory and time of its own."""
    if course is None:
        return None
    if course.live is None:
        return Shares(None, None, None)
    heap, outside = max(course.live, 0), course.resident - max(course.live, 0)
    # Resident memory lags and leaps, so a small difference says nothing.
    mappings = outside if outside > NOTABLE_SHARE * course.resident > 0 else 0.0
    if python_part is None:
        return Shares(None, None, mappings)
    return Shares(heap * python_part, heap * (1 - python_part), mappings)


def parts(found: Shares | None) -> dict[str, float]:
    """Each known share as a part of their sum."""
    known = {name: rate for name, rate in vars(found).items() if rate is not None} if found else {}
    total = sum(known.values())
    return {name: rate / total for name, rate in known.items()} if total else {}


def _piles(rows: Iterable[Sequence[Any]], most: int) -> tuple[Pile, ...]:
    piles = sorted((Pile(kind, max(count, 0), size) for kind, count, size in rows if size > 0), key=lambda p: -p.size)
    total = sum(pile.size for pile in piles)
    heavy = [pile for pile in piles if pile.size >= _SMALLEST_SHARE * total]
    # Python's own containers are in every leak. A library's small objects tell which leak this is.
    telling = [pile for pile in piles if "." in pile.kind and pile.count > _NOISE_COUNT]
    telling = [pile for pile in telling if pile.count >= _SMALLEST_SHARE * max(p.count for p in piles)]
    chosen = {*telling[: most // 2]}
    chosen |= {*[pile for pile in heavy if pile not in chosen][: most - len(chosen)]}
    return tuple(pile for pile in piles if pile in chosen)


def sites(rows: Sequence[dict[str, Any]], scale: float) -> tuple[Site, ...]:
    """`scale` takes the figures from the stretch that they were counted over to the one that is reported."""
    floor = max(_SMALLEST_SHARE * sum(max(row["size"], 0) for row in rows), _NOISE_BYTES / 8)
    return tuple(
        Site(tuple(r["stack"]), max(round(r["count"] * scale), 0), round(r["size"] * scale), r.get("source", ""))
        for r in rows
        if r["size"] >= floor
    )[:_MOST_ROWS]


def _holder(row: dict[str, Any], collects: bool) -> Holder:
    holds = _piles(row["holds"], 4)
    if row["root"] == "orphan":
        path = (
            f"{row['name']} objects"
            if row["path"] == row["name"]
            else f"<{row['name']}>{row['path'][len(row['name']) :]}"
        )
        return Holder(path, False, row["size"], holds)
    if row["root"] == "cycle":
        why = "" if collects else ", which stay because the collector is off (gc.disable)"
        return Holder(f"reference cycles{why}", False, row["size"], holds)
    local = f" (from a local variable of {row['place']})" if row["root"] == "local" else ""
    return Holder(row["path"] + local, True, row["size"], holds)


def _unseen(answer: dict[str, Any], python: float, scale: float) -> Iterator[Holder]:
    """Python memory that no object in the census accounts for: leaves that only native code refers to."""
    seen = sum(size for _, _, size in answer["types"])
    if python > _NOISE_BYTES and seen < _LEAST_SEEN * python:
        size = round(python - max(seen, 0))
        count, data = (round(figure * scale) for figure in answer["arrays"])
        holds = (Pile("numpy.ndarray", count, min(data, size)),) if data > size / 2 else ()
        yield Holder("memory that the collector cannot see", False, size, holds)


def read(explanation: Explanation, answer: dict[str, Any], steps: Sequence[int], course: Course | None) -> Explanation:
    first, second = (
        answer["seconds"] if explanation.verdict.unit == "second" else (steps[1] - steps[0], steps[2] - steps[1])
    )
    scale = (first + second) / second
    live = answer["live"]
    # Lines are counted over the second stretch only, and cannot have kept more than the heap grew by.
    python = max(answer["python"] * scale, 0)
    python = python if live is None else min(python, max(live, 0))
    seen = max(sum(size for _, _, size in answer["types"]), 0)
    # An object from before tracing that grows is traced whole once it moves, and a table grows in leaps.
    python = max(python, min(seen, live or 0))
    is_memory = explanation.verdict.resource in (None, "memory")
    heap_grew = live is not None and live > _NOISE_BYTES
    found = shares(course, python / live if heap_grew else None) if is_memory else None
    if found and found.mappings and not heap_grew and course and (course.live or 0) < NOTABLE_SHARE * found.mappings:
        found = Shares(0, 0, found.mappings)
    explanation = replace(explanation, traced=first + second, shares=found)
    if not is_memory:
        handles = tuple(Pile(kind, count) for kind, count in answer[str(explanation.verdict.resource)])
        explanation = replace(explanation, handles=handles)
    if python > _NOISE_BYTES:
        holders = [*(_holder(row, answer["collects"]) for row in answer["holders"]), *_unseen(answer, python, scale)]
        floor = max(_SMALLEST_SHARE * python, _NOISE_BYTES / 2)
        types = (pile for pile in _piles(answer["types"], _MOST_ROWS) if pile.count > _NOISE_COUNT or pile.size > floor)
        explanation = replace(
            explanation,
            types=tuple(types),
            sites=sites(answer["sites"], scale * min(python / max(answer["python"] * scale, 1), 1)),
            holders=tuple(sorted((h for h in holders if h.size >= floor), key=lambda h: -h.size)),
        )
    if parts(found).get("python", 1) < _SMALLEST_SHARE:
        # The lines may still show who calls the native code. The objects are a distraction.
        explanation = replace(explanation, types=(), holders=())
    return replace(explanation, notes=(*explanation.notes, *_reserved(answer, course)))


def fills_reserved_memory(course: Course | None) -> bool:
    if course is None or course.resident <= 0:
        return False
    return max(course.address_space, course.live or 0) < NOTABLE_SHARE * course.resident


def _reserved(answer: dict[str, Any], course: Course | None) -> Iterator[str]:
    if fills_reserved_memory(course):
        largest = ", ".join(f"{row['path']} ({format_bytes(row['size'])})" for row in answer["largest"][:3])
        yield (
            "Its address space does not grow, so it is filling memory that it reserved earlier, as a buffer made "
            "with numpy.zeros does." + (f" Its largest objects: {largest}." if largest else "")
        )
