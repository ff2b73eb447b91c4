"""A bisection's rate or peak against its releases. Shape, not colour, tells the verdicts apart."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..._model.findings import Bisection, ReleaseRow
from ..._model.meters import MEMORY, Resource
from ..._units import MIB, format_bytes
from .. import phrases
from .svg import LETTER_WIDTH, Canvas, Scale, shorten, ticks

# The legend's words, the outline and the style of each mark.
_RATE_MARKS = {
    "leak": ("leak", "m-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0", "hot"),
    "flat": ("flat: below this rate", "m-4.5-3.5h9l-4.5 8z", "hollow"),
    "bounded": ("bounded", "m-3.5-3.5h7v7h-7z", "hollow"),
    "inconclusive": ("inconclusive", "m0-5l5 5l-5 5l-5-5z", "hollow"),
    "untestable": ("untestable", "m-4-4l8 8m0-8l-8 8", "stroke"),
    "inferred leak": ("inferred to leak", "m-1.2-4h2.4v8h-2.4z", "hot"),
    "not measured": ("not measured", "m-1.5 0a1.5 1.5 0 1 0 3 0a1.5 1.5 0 1 0-3 0", "faint"),
    "not installable": ("nothing to install", "m-3 4l6-8", "stroke"),
}
_PEAK_MARKS = {
    "higher": ("after a rise", *_RATE_MARKS["leak"][1:]),
    "measured": ("peak", *_RATE_MARKS["bounded"][1:]),
    "over": ("stopped: this or more", "m-4.5 3.5h9l-4.5-8z", "hot"),
    "inferred rise": ("inferred to be higher", *_RATE_MARKS["inferred leak"][1:]),
    **{kind: _RATE_MARKS[kind] for kind in ("untestable", "not measured", "not installable")},
}
# Heights in pixels: the plot's two ends, the row for releases with no value, and the axis.
_TOP, _BOTTOM, _NO_VALUE, _AXIS = 46, 186, 206, 218
_LABEL_PITCH = 14
_WIDTH = 440
"""One picture serves every screen, so it is narrow enough to be read on a phone."""


class _Point(NamedTuple):
    mark: str
    """A key of the chart's marks."""
    value: float | None = None


def _label_releases(canvas: Canvas, bisection: Bisection, x: Scale) -> float:
    """Labels as many releases as fit, the edges first. Returns the height that the labels take."""
    edges = [v for before, first, last, after in bisection.ends for v in (first, after, before, last) if v]
    places = {row.version: x(index) for index, row in enumerate(bisection.releases)}
    ends = [bisection.releases[0].version, bisection.releases[-1].version]
    taken: dict[str, float] = {}
    for version in dict.fromkeys([*edges, *ends, *bisection.by_version, *places]):
        # An edge's label steps aside for its neighbour's, and its tick leans after it.
        for nudge in sorted(range(-_LABEL_PITCH, _LABEL_PITCH + 1), key=abs) if version in edges else [0]:
            at = places[version] + nudge
            if all(abs(at - other) >= _LABEL_PITCH - 1 for other in taken.values()):
                taken[version] = at
                canvas.line([(places[version], _AXIS), (at, _AXIS + 6)])
                style = "bold" if version in edges else "faint"
                canvas.text(at + 4, _AXIS + 9, shorten(version, 100), style, "end", turn=-90)
                break
    return 14 + 7.2 * min(max(map(len, taken)), 15)


def _legend(canvas: Canvas, marks: list[tuple[str, str, str]], top: float) -> float:
    left = 16.0
    for words, outline, style in marks:
        needed = 24 + LETTER_WIDTH * 0.9 * len(words)
        if left + needed > _WIDTH:
            left, top = 16, top + 18
        canvas.mark(left, top, outline, style)
        canvas.text(left + 10, top + 4, words, "faint")
        left += needed
    return top + 14


def _shade_windows(canvas: Canvas, bisection: Bisection, resource: Resource, x: Scale) -> None:
    versions, free_from = [row.version for row in bisection.releases], 0.0
    for window in (window for window in bisection.windows if window.resource == resource):
        left, right = x(versions.index(window.first_bad) - 0.5), x(versions.index(window.last_bad) + 0.5)
        canvas.box((left, right), (_TOP - 4, _AXIS), "glow")
        for side in (left, right):
            canvas.line([(side, _TOP - 4), (side, _AXIS)], "guide")
        words = phrases.from_to(window.first_bad, window.last_bad)
        half = LETTER_WIDTH * len(words) / 2 + 2
        middle = min((left + right) / 2, x.end - half)
        if middle - half >= free_from:
            canvas.text(middle, _TOP - 9, words, "bold hot", "middle")
            free_from = middle + half


def _draw(
    bisection: Bisection,
    resource: Resource,
    title: str,
    y: Scale,
    grid: Mapping[float, str],
    points: Sequence[_Point],
    description: str,
) -> str:
    """`grid` has the label for each value at which a line is drawn."""
    canvas, x = Canvas(), Scale(-0.5, len(points) - 0.5, 68, _WIDTH - 14)
    marks = _PEAK_MARKS if bisection.threshold else _RATE_MARKS
    canvas.text(12, 19, shorten(f"{title}, by release of {bisection.package}", _WIDTH - 24), "title")
    _shade_windows(canvas, bisection, resource, x)
    for value, label in grid.items():
        canvas.line([(x.start, y(value)), (x.end, y(value))], "grid")
        canvas.text(x.start - 6, y(value) + 4, label, "faint", "end")
    canvas.line([(x.start, _TOP), (x.start, _AXIS), (x.end, _AXIS)])
    if not bisection.threshold and any(point.value is None for point in points):
        canvas.text(x.start - 6, _NO_VALUE + 4, "no rate", "faint", "end")
    for index, point in enumerate(points):
        canvas.mark(x(index), _NO_VALUE if point.value is None else y(point.value), *marks[point.mark][1:])
    below = _AXIS + _label_releases(canvas, bisection, x)
    used = [mark for name, mark in marks.items() if any(point.mark == name for point in points)]
    return canvas.finish(_WIDTH, _legend(canvas, used, below + 12), description)


def _rate_point(row: ReleaseRow, resource: Resource) -> _Point:
    if not row.probe:
        return _Point(row.status)
    verdict = row.probe
    if not (growth := verdict.growth(resource)):
        return _Point(verdict.kind)
    # A count has no noise, so one more in the whole run would have shown.
    limit = growth.detection_limit or 1 / (verdict.length or 1)
    return _Point(growth.kind, growth.rate if growth.rate > 0 else limit)


def _round_rates(rates: list[float], resource: Resource) -> list[float]:
    """Round rates that enclose the given ones, evenly spaced on a logarithmic axis, or nearly."""
    if resource.in_bytes:
        rounds = [10.0**-n for n in (3, 2, 1)] + [1024.0**k * 10**n for k in range(5) for n in range(3)]
    else:
        rounds = [10.0**n for n in range(-9, 9)]
    first = max((i for i, level in enumerate(rounds) if level < min(rates)), default=0)
    last = min((i for i, level in enumerate(rounds) if level > max(rates)), default=len(rounds) - 1)
    return rounds[first : last + 1]


def draw_rates(bisection: Bisection, resource: Resource, description: str) -> str:
    """Draws each release's rate, on a logarithmic axis."""
    points = [_rate_point(row, resource) for row in bisection.releases]
    rates = _round_rates([point.value for point in points if point.value] or [1], resource)
    grid = {math.log(rate): resource.format_amount(rate) if resource.in_bytes else f"{rate:g}" for rate in rates}
    points = [point._replace(value=math.log(point.value) if point.value else None) for point in points]
    unit = next(iter(bisection.by_version.values())).unit
    title = f"{phrases.capitalised(resource.noun)}{'s' * (not resource.in_bytes)} per {unit}"
    y = Scale(min(grid), max(grid), _BOTTOM, _TOP)
    return _draw(bisection, resource, title, y, grid, points, description)


def _peak_point(row: ReleaseRow, is_in_a_window: bool) -> _Point:
    if not row.probe:
        return _Point(row.status)
    verdict = row.probe
    if not verdict.has_peak:
        return _Point("untestable")
    mark = "over" if verdict.peak_is_lower_bound else "higher" if is_in_a_window else "measured"
    return _Point(mark, verdict.peak or None)


def draw_peaks(bisection: Bisection, description: str) -> str:
    """Draws each release's peak, on an axis from zero, so that twice the memory is twice as high."""
    index_of = {row.version: index for index, row in enumerate(bisection.releases)}
    inside = {i for w in bisection.windows for i in range(index_of[w.first_bad], index_of[w.last_bad] + 1)}
    points = [_peak_point(row, index in inside) for index, row in enumerate(bisection.releases)]
    top = 1.08 * max(point.value or MIB for point in points)
    unit = 1024 * MIB if top > 1024 * MIB else MIB
    grid = {unit * tick: format_bytes(unit * tick) for tick in ticks(top / unit, 4)}
    return _draw(bisection, MEMORY, "Peak memory", Scale(0, top, _BOTTOM, _TOP), grid, points, description)
