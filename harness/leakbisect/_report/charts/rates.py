"""Rate against release, on a logarithmic axis. Shape, not colour, tells the verdicts apart."""

import math

from ..._model.findings import Bisection, ReleaseRow
from ..._model.meters import Resource
from .. import phrases
from .svg import LETTER, Canvas, Scale, shorten

# The legend's words, the outline and the style of each mark.
MARKS = {
    "leak": ("leak", "m-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0", "hot"),
    "flat": ("flat: below this rate", "m-4.5-3.5h9l-4.5 8z", "hollow"),
    "bounded": ("bounded", "m-3.5-3.5h7v7h-7z", "hollow"),
    "inconclusive": ("inconclusive", "m0-5l5 5l-5 5l-5-5z", "hollow"),
    "untestable": ("untestable", "m-4-4l8 8m0-8l-8 8", "stroke"),
    "inferred leak": ("inferred to leak", "m-1.2-4h2.4v8h-2.4z", "hot"),
    "not measured": ("not measured", "m-1.5 0a1.5 1.5 0 1 0 3 0a1.5 1.5 0 1 0-3 0", "faint"),
    "not installable": ("nothing to install", "m-3 4l6-8", "stroke"),
}
TOP, BOTTOM, LANE, AXIS = 46, 186, 206, 218
_LABEL_PITCH = 14


def _point(row: ReleaseRow, resource: Resource) -> tuple[str, float | None]:
    """The mark of a release, and its height where it has one."""
    if not row.probe:
        return row.status, None
    growth = row.probe.verdict.growth(resource)
    if not growth:
        return row.probe.verdict.kind, None
    # A count has no noise, so one more in the whole run would have shown.
    limit = growth.detection_limit or 1 / (row.probe.verdict.horizon or 1)
    return growth.kind, growth.rate if growth.rate > 0 else limit


def _levels(rates: list[float], resource: Resource) -> list[float]:
    """Round rates that enclose the given ones, evenly spaced on a logarithmic axis, or nearly."""
    if resource.in_bytes:
        rounds = [10.0**-n for n in (3, 2, 1)] + [1024.0**k * 10**n for k in range(5) for n in range(3)]
    else:
        rounds = [10.0**n for n in range(-9, 9)]
    first = max((i for i, level in enumerate(rounds) if level < min(rates)), default=0)
    last = min((i for i, level in enumerate(rounds) if level > max(rates)), default=len(rounds) - 1)
    return rounds[first : last + 1]


def label_releases(canvas: Canvas, bisection: Bisection, x: Scale) -> float:
    """As many as fit, the edges first. Returns the height that they take."""
    windows = (*bisection.windows, *bisection.plateaus)
    edges = [v for w in windows for v in (w.first_bad, w.first_fixed, w.last_clean, w.last_bad) if v]
    places = {row.version: x(index) for index, row in enumerate(bisection.releases)}
    ends = [bisection.releases[0].version, bisection.releases[-1].version]
    taken: dict[str, float] = {}
    for version in dict.fromkeys([*edges, *ends, *bisection.probes, *places]):
        # An edge's label steps aside for its neighbour's, and its tick leans after it.
        for nudge in sorted(range(-_LABEL_PITCH, _LABEL_PITCH + 1), key=abs) if version in edges else [0]:
            at = places[version] + nudge
            if all(abs(at - other) >= _LABEL_PITCH - 1 for other in taken.values()):
                taken[version] = at
                canvas.line([(places[version], AXIS), (at, AXIS + 6)])
                style = "bold" if version in edges else "faint"
                canvas.text(at + 4, AXIS + 9, shorten(version, 100), style, "end", turn=-90)
                break
    return 14 + 7.2 * min(max(map(len, taken)), 15)


def legend(canvas: Canvas, marks: list[tuple[str, str, str]], top: float, width: int) -> float:
    left = 16.0
    for words, outline, style in marks:
        needed = 24 + LETTER * 0.9 * len(words)
        if left + needed > width:
            left, top = 16, top + 18
        canvas.mark(left, top, outline, style)
        canvas.text(left + 10, top + 4, words, "faint")
        left += needed
    return top + 14


def shade_windows(canvas: Canvas, bisection: Bisection, resource: Resource, x: Scale) -> None:
    versions, free_from = [row.version for row in bisection.releases], 0.0
    for window in (window for window in bisection.windows if window.resource == resource):
        left, right = x(versions.index(window.first_bad) - 0.5), x(versions.index(window.last_bad) + 0.5)
        canvas.box((left, right), (TOP - 4, AXIS), "glow")
        for side in (left, right):
            canvas.line([(side, TOP - 4), (side, AXIS)], "guide")
        words = " to ".join(dict.fromkeys([window.first_bad, window.last_bad]))
        half = LETTER * len(words) / 2 + 2
        middle = min((left + right) / 2, x.end - half)
        if middle - half >= free_from:
            canvas.text(middle, TOP - 9, words, "bold hot", "middle")
            free_from = middle + half


def draw(bisection: Bisection, resource: Resource, description: str, width: int) -> str:
    canvas, rows = Canvas(), bisection.releases
    points = [_point(row, resource) for row in rows]
    levels = _levels([rate for _, rate in points if rate] or [1], resource)
    x = Scale(-0.5, len(rows) - 0.5, 68, width - 14)
    y = Scale(math.log(levels[0]), math.log(levels[-1]), BOTTOM, TOP)
    unit = next(iter(bisection.probes.values())).verdict.unit
    what = resource.noun[0].upper() + resource.noun[1:] + "s" * (not resource.in_bytes)
    canvas.text(12, 19, shorten(f"{what} per {unit}, by release of {bisection.package}", width - 24), "title")
    shade_windows(canvas, bisection, resource, x)
    for level in levels:
        canvas.line([(x.start, y(math.log(level))), (x.end, y(math.log(level)))], "grid")
        words = resource.format(level) if resource.in_bytes else f"{level:g}"
        canvas.text(x.start - 6, y(math.log(level)) + 4, words, "faint", "end")
    canvas.line([(x.start, TOP), (x.start, AXIS), (x.end, AXIS)])
    if not all(rate for _, rate in points):
        canvas.text(x.start - 6, LANE + 4, "no rate", "faint", "end")
    for index, (row, (kind, rate)) in enumerate(zip(rows, points, strict=True)):
        words, outline, style = MARKS[kind]
        tip = f"{row.probe.verdict.kind} {phrases.growth(row.probe.verdict)}" if row.probe else words
        canvas.mark(x(index), y(math.log(rate)) if rate else LANE, outline, style, f"{row.version}: {tip}")
    below = AXIS + label_releases(canvas, bisection, x)
    shown = [mark for kind, mark in MARKS.items() if kind in dict(points)]
    return canvas.finish(width, legend(canvas, shown, below + 12, width), description)
