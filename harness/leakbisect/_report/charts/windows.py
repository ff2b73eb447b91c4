"""A package's windows over its releases: a lane for each bisection. Height, not colour, tells the states apart."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from packaging.version import VERSION_PATTERN, Version

from ..._corpus.known_leaks import KnownBisection, KnownStatus, known_status
from ..._model.findings import Bisection
from ..phrases import from_to
from .svg import LETTER_WIDTH, Canvas, Scale, shorten

BarKind = Literal["leak", "inferred", "peak", "unsure", "clean", "unmeasured"]

# The legend's words, the height and the style of each bar.
BARS: dict[BarKind, tuple[str, float, str]] = {
    "leak": ("leaks", 14, "hot"),
    "inferred": ("inferred to leak", 10, "warm"),
    "peak": ("higher peak", 14, "high"),
    "unsure": ("grows, cause not confirmed", 10, "unsure"),
    "clean": ("measured, not affected", 5, "cool"),
    "unmeasured": ("not measured", 1, "faint"),
}
STYLE = """
.chart .warm{fill:var(--hot);opacity:.55}.chart .cool{fill:var(--cool)}.chart .high{fill:var(--untestable)}
.chart .unsure{fill:none;stroke:var(--inconclusive);stroke-width:1.5}
"""
_BAR_OF_STATUS: dict[KnownStatus, BarKind] = {
    "leaks": "leak",
    "inferred": "inferred",
    "doubted": "unsure",
    "unblamed": "unsure",
    "clean": "clean",
}
_Place = tuple[Version, str, str, str]
_VERSION = re.compile(f"(?:{VERSION_PATTERN})$|\\d+(?:\\.\\d+)*", re.VERBOSE | re.IGNORECASE)
_WITHOUT_WINDOWS = {"no leak": "no leak", "leaks alike": "all leak alike", "no rise": "no rise"}
_WIDTH, _LANE_PITCH, _NARROWEST_WINDOW = 360, 38, 3


@dataclass(frozen=True)
class Lane:
    workload: str
    package: str
    windows: str
    """Its windows, in words."""
    releases: tuple[tuple[str, BarKind], ...]


def _as_audited(bisection: Bisection, known: KnownBisection) -> dict[str, BarKind]:
    statuses = {row.version: known_status(known, Version(Version(row.version).public))[0] for row in bisection.releases}
    return {version: _BAR_OF_STATUS.get(found, "unmeasured") for version, found in statuses.items()}


def _as_measured(bisection: Bisection) -> dict[str, BarKind]:
    probes, versions = bisection.by_version, [row.version for row in bisection.releases]
    judged = {v for v, probe in probes.items() if (probe.has_peak if bisection.threshold else not probe.is_undecided)}
    states: dict[str, BarKind] = {version: "clean" if version in judged else "unmeasured" for version in versions}
    for window in bisection.windows:
        for version in versions[versions.index(window.first_bad) : versions.index(window.last_bad) + 1]:
            leak: BarKind = "leak" if version in judged else "inferred"
            states[version] = "unsure" if window.is_doubted else "peak" if bisection.threshold else leak
    return states


def lane(bisection: Bisection, known: KnownBisection | None = None) -> Lane:
    """With `known`, it shows what `audit` would say of each release. `audit` knows no peaks, and no builds of conda."""
    ends = ((_without_build(w.first_bad), _without_build(w.last_bad), w.first_fixed) for w in bisection.windows)
    spans = ", ".join(from_to(a, b).replace(" to ", "\N{EN DASH}") + ", not fixed" * (not fix) for a, b, fix in ends)
    words = spans or _WITHOUT_WINDOWS.get(bisection.answer, bisection.answer)
    states = _as_audited(bisection, known) if known else _as_measured(bisection)
    name = bisection.about.name + " (conda)" * bool(bisection.of_conda)
    return Lane(name, bisection.package, words, tuple(states.items()))


def _without_build(label: str) -> str:
    return label.partition("=")[0]


def _place(label: str) -> _Place:
    """A build of conda's, as in `1.2=py311_3`, ends in its number. Its version may go on, as 1.1.1k does."""
    version, _, build = label.partition("=")
    known = found[0] if (found := _VERSION.match(version)) else ""
    return Version(known or "0"), version.removeprefix(known), build.rpartition("_")[2].zfill(9), build


def _label_releases(canvas: Canvas, names: list[str], x: Scale, top: float) -> None:
    """Labels as many releases as fit: the ends, then the first of each major and minor series, then any."""
    series = [(*_place(name)[0].release, 0)[:2] for name in names]

    def weight(at: int) -> int:
        if at in (0, len(names) - 1):
            return 0
        return 1 if series[at][0] != series[at - 1][0] else 2 if series[at] != series[at - 1] else 3

    taken: list[tuple[float, float]] = []
    for at in sorted(range(len(names)), key=weight):
        text, middle = shorten(names[at], 100), x(at + 0.5)
        half = 0.9 * LETTER_WIDTH * len(text) / 2
        centre = min(max(middle, half + 2), _WIDTH - half - 2)
        if all(abs(centre - other) >= half + reach + 10 for other, reach in taken):
            taken.append((centre, half))
            canvas.line([(middle, top), (middle, top + 4)])
            canvas.text(centre, top + 16, text, "faint", "middle")


def _draw_lane(canvas: Canvas, lane: Lane, places: dict[_Place, int], x: Scale, top: float) -> None:
    words = shorten(lane.windows, 200)
    canvas.text(x.start, top + 13, shorten(lane.workload, x.end - x.start - 0.95 * LETTER_WIDTH * len(words) - 8))
    canvas.text(x.end, top + 13, words, "faint", "end")
    own = {places[_place(name)]: state for name, state in lane.releases}
    states: list[BarKind] = [own.get(at, "unmeasured") for at in range(len(places))]
    stretches = [(state, list(run)) for state, run in groupby(range(len(states)), states.__getitem__)]
    # The tallest come last, so that a window of one release among hundreds is not covered.
    for state, run in sorted(stretches, key=lambda stretch: BARS[stretch[0]][1]):
        _, height, style = BARS[state]
        left, right = x(run[0]), x(run[-1] + 1)
        spread = max(_NARROWEST_WINDOW - (right - left), 0) / 2 * (state not in ("clean", "unmeasured"))
        canvas.box((left - spread, right + spread), (top + 26 - height / 2, top + 26 + height / 2), style)


def _break_axis(canvas: Canvas, at: float, level: float) -> None:
    """Marks a break between two ranges, where releases that no lane has may be left out."""
    canvas.mark(at - 2, level - 1, "h4v2h-4z", "paper")
    for side in (at - 2, at + 2):
        canvas.line([(side - 2, level + 4), (side + 2, level - 4)])


def draw(lanes: Sequence[Lane]) -> str:
    """Draws the lanes over one axis, on which the releases of all their ranges are evenly spaced."""
    names = {_place(name): _without_build(name) for lane in lanes for name, _ in lane.releases}
    places = {version: at for at, version in enumerate(sorted(names))}
    canvas, x = Canvas(), Scale(0, len(places), 4, _WIDTH - 4)
    for row, lane in enumerate(lanes):
        _draw_lane(canvas, lane, places, x, row * _LANE_PITCH)
    bottom = len(lanes) * _LANE_PITCH + 2
    canvas.line([(x.start, bottom), (x.end, bottom)])
    ranges = [(places[_place(lane.releases[0][0])], places[_place(lane.releases[-1][0])]) for lane in lanes]
    for at in sorted({first for first, _ in ranges if first and not any(low < first <= high for low, high in ranges)}):
        _break_axis(canvas, x(at), bottom)
    _label_releases(canvas, [names[version] for version in places], x, bottom)
    told = "; ".join(f"{lane.workload}: {lane.windows}" for lane in lanes)
    return canvas.finish(_WIDTH, bottom + 22, f"Releases of {lanes[0].package}. {told}.")


def legend_bar(state: BarKind) -> str:
    canvas, (words, height, style) = Canvas(), BARS[state]
    canvas.box((1, 19), (8 - height / 2, 8 + height / 2), style)
    return canvas.finish(20, 16, f"The bar for: {words}")
