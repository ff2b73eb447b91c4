"""Growth during a run: as a sparkline, and as a chart with a panel for each probe and a line for each process."""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter

from ..._model.limits import WARM_UP_SHARE
from ..._model.meters import MEMORY, RESIDENT, RSS_MINUS_PSS, Meter, meters_of
from ..._model.probe import Probe
from ..._model.sentences.observed import time_unit
from ..._model.series import NEW_CHILDREN, Series, Track
from ..._model.verdict import Verdict
from .. import phrases
from ..blocks import SPARKLINE_BARS, Panel
from .svg import LETTER_WIDTH, Canvas, Scale, shorten, ticks

_SPARKLINE_WIDTH, _MOST_POINTS = 8, 800
_WIDTH, _MOST_COLUMNS, _PLOT_HEIGHT = 760, 3, 130
_NAMED_LINES, _MOST_LINES = 3, 16
_BYTES = {"GiB": 1 << 30, "MiB": 1 << 20, "KiB": 1 << 10}
# Where nothing grows, the axis is at least this tall, so that noise looks like noise.
_QUIET_BYTES, _QUIET_COUNT = 4 << 20, 8


# Curves and sparklines


@dataclass(frozen=True)
class _Curve:
    process: str
    xs: list[float]
    ys: list[float]

    def at(self, x: float) -> float:
        index = min(bisect_left(self.xs, x), len(self.xs) - 1)
        if index == 0 or self.xs[index] <= x:
            return self.ys[index]
        share = (x - self.xs[index - 1]) / (self.xs[index] - self.xs[index - 1])
        return self.ys[index - 1] + share * (self.ys[index] - self.ys[index - 1])

    def since(self, x: float) -> "_Curve":
        """The growth over the level at `x`."""
        level = self.at(x)
        return _Curve(self.process, self.xs, [y - level for y in self.ys])

    @property
    def gain(self) -> float:
        return self.ys[-1] - min(self.ys)


def _curve(series: Series, track: Track, meter: Meter) -> _Curve:
    known = [
        (x, y) for x, y in zip(series.positions[track.first :], track.readings(meter), strict=False) if y is not None
    ]
    if len(known) > _MOST_POINTS:  # min-max decimation, which draws the same picture
        width = math.ceil(2 * len(known) / _MOST_POINTS)
        stretches = (known[start : start + width] for start in range(0, len(known), width))
        known = sorted({known[0], known[-1], *(pick(s, key=itemgetter(1)) for s in stretches for pick in (min, max))})
    return _Curve(track.label, [x for x, _ in known], [y / meter.scale for _, y in known])


def _curves(series: Series | None, verdict: Verdict, meter: Meter, suspect: str | None = None) -> list[_Curve]:
    """A curve for each process: first the one that the verdict names, or else `suspect`, then those that grew most."""
    if not series:
        return []
    series, blamed = series.after_set_up(), verdict.process or suspect
    curves = [curve for track in series.processes if len((curve := _curve(series, track, meter)).xs) > 1]
    curves = [curve for curve in curves if any(curve.ys)]
    curves.sort(key=lambda curve: (curve.process != blamed, -curve.gain))
    if curves and verdict.cause == "copy-on-write" and meter == RESIDENT:
        sizes = zip(series.total(RESIDENT), series.total(RSS_MINUS_PSS), strict=True)
        return [_Curve("all processes", series.positions, [size - shared for size, shared in sizes]), *curves]
    if curves and (blamed == NEW_CHILDREN or verdict.cause == "recycled workers"):
        return [_Curve("all processes", series.positions, [*series.total(meter)]), *curves]
    return curves


def _meter_to_show(series: Series | None, verdict: Verdict) -> Meter:
    """The meter that showed the growth, or else the one that grew by about as much as the verdict says."""
    if verdict.resource and verdict.resource != MEMORY:
        return meters_of(verdict.resource)[0]
    if verdict.grown is None or verdict.process == NEW_CHILDREN or verdict.cause not in (None, "buffer", "garbage"):
        return RESIDENT
    if verdict.grows and (memory := verdict.growth(MEMORY)) and memory.seen_by:
        return memory.seen_by
    errors = {
        meter: abs(curves[0].gain - verdict.grown)
        for meter in meters_of(MEMORY)
        if (curves := _curves(series, verdict, meter)) and curves[0].process == verdict.process
    }
    return min(errors, key=errors.__getitem__, default=RESIDENT)


def bars(levels: Sequence[float], least_range: float = 0) -> str:
    """A bar for each level. Differences below `least_range` are not magnified to the full height."""
    low, span = min(levels), max(max(levels) - min(levels), least_range) or 1
    return "".join(SPARKLINE_BARS[round((level - low) / span * (len(SPARKLINE_BARS) - 1))] for level in levels)


def sparkline(series: Series | None, verdict: Verdict) -> str:
    """The main curve in a few characters. Noise is not magnified: a flat verdict draws flat."""
    if verdict.kind == "flat":
        return SPARKLINE_BARS[0] * _SPARKLINE_WIDTH
    curves = _curves(series, verdict, _meter_to_show(series, verdict)) if verdict.rate is not None else []
    if not curves:
        return ""
    curve = curves[0]
    start = curve.xs[-1] * WARM_UP_SHARE if verdict.grows else 0
    levels = [curve.at(start + (curve.xs[-1] - start) * i / (_SPARKLINE_WIDTH - 1)) for i in range(_SPARKLINE_WIDTH)]
    return bars(levels)


# The chart


@dataclass(frozen=True)
class _Panel:
    label: str
    probe: Probe
    meter: Meter
    curves: list[_Curve]
    """Growth since the start."""
    top: float = 0
    axis_note: str = ""

    @property
    def end(self) -> float:
        return max(curve.xs[-1] for curve in self.curves) or 1

    @property
    def peak(self) -> float:
        return max(max(curve.ys) for curve in self.curves)

    @property
    def in_bytes(self) -> bool:
        return self.meter.resource.in_bytes

    def after_warm_up(self) -> "_Panel":
        return replace(
            self, curves=[c.since(self.end * WARM_UP_SHARE) for c in self.curves], axis_note=" after warm-up"
        )


def _is_observed(probe: Probe) -> bool:
    return probe.contents is None


def _panels(probes: Mapping[str, Probe]) -> list[_Panel]:
    """A panel for each probe. A flat one is a control, so it shows the meter and process of the probe that grows."""
    growing = sorted((p for p in probes.values() if p.grown), key=lambda p: not p.grows)
    shared = _meter_to_show(growing[0].series, growing[0]) if growing else RESIDENT
    suspect = growing[0].process if growing else None
    panels = []
    for label, probe in probes.items():
        preferred = _meter_to_show(probe.series, probe) if probe.grown else shared
        for meter in (preferred, probe.series.size_meter) if probe.series else ():
            if curves := _curves(probe.series, probe, meter, suspect)[:_MOST_LINES]:
                # A log may begin at the top of a sawtooth.
                curves = [c.since(c.xs[c.ys.index(min(c.ys))] if _is_observed(probe) else 0) for c in curves]
                panels.append(_Panel(label, probe, meter, curves))
                break
    return panels


def _scaled(panels: list[_Panel]) -> list[_Panel]:
    """Gives the panels one scale, so that heights compare, unless that would hide a plateau or a leak."""
    leaks = [panel for panel in panels if panel.probe.grows and not _is_observed(panel.probe)]
    # A small leak would vanish above a large warm-up. A plateau is often reached during warm-up, so it stays whole.
    if leaks and all(panel.after_warm_up().peak < panel.peak / 3 for panel in leaks):
        panels = [panel if panel.probe.kind == "bounded" else panel.after_warm_up() for panel in panels]
    scaled = []
    for panel in panels:
        alike = [other for other in panels if other.meter.resource == panel.meter.resource]
        top = max(other.peak for other in alike)
        if not any(other.probe.grown for other in alike) or top <= 0:
            top = max(top, _QUIET_BYTES if panel.in_bytes else _QUIET_COUNT)
        if panel.probe.grown and not panel.axis_note and 0 < panel.peak < top / 8:
            panel, top = replace(panel, axis_note=", own scale"), panel.peak
        elif panel.probe.kind == "flat" and (rates := [o.probe.rate or 0 for o in alike if o.probe.grows]):
            # A clean run is short. On the scale of a long one, the leak itself would look flat in it.
            reach = max(max(rates) * panel.end, 2 * panel.peak)
            if 0 < reach < 0.8 * top:
                panel, top = replace(panel, axis_note=panel.axis_note or ", own scale"), reach
        scaled.append(replace(panel, top=top))
    return scaled


def _compact(number: float) -> str:
    size, suffix = next(pair for pair in ((1e6, "M"), (1e3, "k"), (1, "")) if number >= pair[0] or pair[0] == 1)
    return f"{number / size:g}{suffix}"


def _axes(canvas: Canvas, panel: _Panel, x: Scale, y: Scale) -> None:
    if not _is_observed(panel.probe):
        canvas.box((x(0), x(panel.end * WARM_UP_SHARE)), (y.start, y.end), "band")
        canvas.text(x.start + 12, y.end + 4, "warm-up", "faint", "end", turn=-90)
    unit, size = next((pair for pair in _BYTES.items() if y.high >= 0.9 * pair[1]), ("B", 1))
    unit, size = (f"{unit} of ", size) if panel.in_bytes else ("", 1)
    canvas.text(x.start - 30, y.end - 7, f"+ {unit}{panel.meter.label}{panel.axis_note}", "faint")
    for tick in ticks(y.high / size, 4):
        canvas.line([(x.start, y(tick * size)), (x.end, y(tick * size))], "grid")
        canvas.text(x.start - 5, y(tick * size) + 4, _compact(tick), "faint", "end")
    canvas.line([(x.start, y.end), (x.start, y.start), (x.end, y.start)])
    name, span = time_unit(panel.end) if panel.probe.unit == "second" else ("steps", 1)
    for tick in ticks(panel.end / span, 4):
        canvas.line([(x(tick * span), y.start), (x(tick * span), y.start + 3)])
        canvas.text(x(tick * span), y.start + 15, _compact(tick), "faint", "middle")
    canvas.text(x.end, y.start + 29, name, "faint", "end")


def _draw_panel(canvas: Canvas, panel: _Panel, left: float, top: float, width: float) -> None:
    verdict = panel.probe
    x = Scale(0, panel.end, left + 42, left + width - 16)
    y = Scale(-0.04 * panel.top, 1.1 * panel.top, top + 62 + _PLOT_HEIGHT, top + 62)
    title = f"{shorten(panel.label, width - 40 - LETTER_WIDTH * len(verdict.kind))}: {verdict.kind}"
    canvas.text(left + 12, top + 20, title, "title hot" if panel.probe.grows else "title")
    canvas.text(left + 12, top + 36, shorten(phrases.growth(verdict), width))
    _axes(canvas, panel, x, y)
    if verdict.plateau_at is not None:
        at = x(verdict.plateau_at)
        canvas.line([(at, y.start), (at, y.end)], "guide")
        is_early = at < x.end - 55
        canvas.text(at + (4 if is_early else -4), y.start - 14, "plateau", "faint", "start" if is_early else "end")
    styles = ["line0 rising" if panel.probe.grows else "line0", "line1", "line2", *["rest"] * _MOST_LINES]
    for curve, style in reversed(list(zip(panel.curves, styles, strict=False))):
        canvas.line(zip(map(x, curve.xs), map(y, curve.ys), strict=True), style)
    names = [phrases.process_name(curve.process) for curve in panel.curves[:_NAMED_LINES] if curve.process]
    names += ["other processes"] * (len(panel.curves) > _NAMED_LINES)
    for row, (name, style) in enumerate(zip(names, styles, strict=False)):
        level = y.start + 29 + 14 * row
        canvas.line([(left + 12, level - 4), (left + 36, level - 4)], style)
        canvas.text(left + 42, level, shorten(name, width - (60 if row else 100)), "faint")


def _height(panel: _Panel) -> int:
    return _PLOT_HEIGHT + 88 + 14 * min(len(panel.curves), _NAMED_LINES + 1)


def can_draw(probe: Probe) -> bool:
    return bool(probe.series and _curves(probe.series, probe, probe.series.size_meter))


def _laid_out(probes: Mapping[str, Probe]) -> list[tuple[_Panel, Panel]]:
    """Each panel with its place. The rows are of even length: four panels make two rows of two."""
    panels, placed, top = _scaled(_panels(probes)), [], 0
    columns = math.ceil(len(panels) / math.ceil(len(panels) / _MOST_COLUMNS))
    width = _WIDTH // max(columns, 2)  # so that each fits a phone
    for start in range(0, len(panels), columns):
        row = panels[start : start + columns]
        height = max(map(_height, row))
        for column, panel in enumerate(row):
            description = f"{panel.label}: {panel.probe.kind}, {phrases.growth(panel.probe)}"
            placed.append((panel, Panel(description, column * width, top, width, height)))
        top += height
    return placed


def places(probes: Mapping[str, Probe]) -> list[Panel]:
    return [place for _, place in _laid_out(probes)]


def draw(probes: Mapping[str, Probe], description: str) -> str:
    canvas, right, bottom = Canvas(), 0, 0
    for panel, place in _laid_out(probes):
        _draw_panel(canvas, panel, place.left, place.top, place.width)
        right, bottom = max(right, place.left + place.width), place.top + place.height
    return canvas.finish(right, bottom, description)
