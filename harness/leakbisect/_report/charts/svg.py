"""A canvas with the few shapes that the charts need, and their axes' arithmetic."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from .. import escape

LETTER_WIDTH = 6.6
"""A generous mean width of a letter, in pixels. Text cannot be measured without its font."""
_TOLERANCE = 0.25  # pixels

# A picture brings its own background, so it stays legible on a page whose theme is not the system's.
STYLE = """
.chart{--paper:#fff;--pen:#1f2328;--faint:#59636e;--grid:#dfe4e9;--band:#eef1f4;--hot:#c4320a;--glow:#fde8df;
--cool:#0860ca;font:12px system-ui,sans-serif;fill:var(--pen)}
@media(prefers-color-scheme:dark){.chart{--paper:#0d1117;--pen:#e6edf3;--faint:#9ba5b0;--grid:#2b323b;
--band:#1b212a;--hot:#ff8f66;--glow:#3a2119;--cool:#6cb0ff}}
.chart .paper{fill:var(--paper)}.chart .band{fill:var(--band)}.chart .glow{fill:var(--glow)}
.chart .title{font-weight:600;font-size:13px}.chart .bold{font-weight:600}
.chart .middle{text-anchor:middle}.chart .end{text-anchor:end}
.chart .faint{fill:var(--faint);font-size:11px}.chart .hot{fill:var(--hot)}
.chart .line{fill:none;stroke:var(--faint);stroke-linejoin:round}
.chart .grid{stroke:var(--grid)}.chart .guide{stroke-dasharray:3 3}
.chart .line0{stroke:var(--cool);stroke-width:2.2}.chart .line0.rising{stroke:var(--hot)}
.chart .line1{stroke:var(--pen);stroke-width:1.4;stroke-dasharray:6 4}
.chart .line2{stroke-width:1.8;stroke-dasharray:1.5 3}.chart .rest{stroke-width:.6}
.chart .hollow{fill:var(--paper);stroke:var(--cool);stroke-width:1.5}
.chart .stroke{fill:none;stroke:var(--pen);stroke-width:1.5}
"""


@dataclass(frozen=True)
class Scale:
    """Maps values to pixels, and holds them inside the axis."""

    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low or 1)
        return self.start + min(max(share, 0), 1) * (self.end - self.start)


def ticks(high: float, most: int) -> list[float]:
    """Round numbers from 0 up to `high`."""
    power = 10.0 ** math.floor(math.log10(high / most))
    step = next(power * factor for factor in (1, 2, 5, 10) if high / (power * factor) <= most + 0.5)
    return [index * step for index in range(int(high / step + 1e-9) + 1)]


def shorten(text: str, pixels: float) -> str:
    text, room = escape.one_line(text), int(pixels / LETTER_WIDTH)
    return text if len(text) <= room else text[: room - 1] + "…"


def _simplified(points: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """Ramer-Douglas-Peucker: drops the points that lie on the line between their neighbours."""
    kept, stretches = {0, len(points) - 1}, [(0, len(points) - 1)]
    while stretches:
        first, last = stretches.pop()
        (left, low), (right, high) = points[first], points[last]
        distances = {
            at: abs(y - low - (high - low) * (x - left) / (right - left)) if right != left else math.inf
            for at, (x, y) in enumerate(points[first + 1 : last], first + 1)
        }
        if distances and distances[worst := max(distances, key=distances.__getitem__)] > _TOLERANCE:
            kept.add(worst)
            stretches += [(first, worst), (worst, last)]
    return [points[at] for at in sorted(kept)]


class Canvas:
    """Collects SVG elements. Those of one style are written together, since a corpus has hundreds of pictures."""

    def __init__(self) -> None:
        self._boxes: list[tuple[str, str]] = []
        self._outlines: dict[str, str] = {}
        self._texts: dict[str, str] = {}

    def text(
        self, x: float, y: float, text: str, style: str = "", anchor: Literal["start", "middle", "end"] = "start",
        turn: int = 0,
    ) -> None:  # fmt: skip
        place = f'transform="translate({x:.0f} {y:.0f})rotate({turn})"' if turn else f'x="{x:.0f}" y="{y:.0f}"'
        style = style if anchor == "start" else f"{style} {anchor}".strip()
        self._texts[style] = self._texts.get(style, "") + f"<text {place}>{escape.html_text(text)}</text>"

    def mark(self, x: float, y: float, outline: str, style: str) -> None:
        """`outline` is an SVG path that goes on from that point."""
        self._outlines[style] = self._outlines.get(style, "") + f"M{x:.0f} {y:.0f}{outline}"

    def line(self, points: Iterable[tuple[float, float]], style: str = "") -> None:
        first, *rest = _simplified(list(points))
        digits = int(len(rest) > 2)  # a curve would look jagged on whole pixels
        self.mark(
            *first, "".join(f" {round(x, digits):g} {round(y, digits):g}" for x, y in rest), f"line {style}".strip()
        )

    def box(self, xs: Sequence[float], ys: Sequence[float], style: str) -> None:
        """Boxes lie under everything else."""
        left, right, top, bottom = (f"{round(value, 1):g}" for value in (*xs, *ys))
        self._boxes.append((style, f"M{left} {top}H{right}V{bottom}H{left}z"))

    def finish(self, width: int, height: float, description: str) -> str:
        size = f'width="{width}" height="{height:.0f}"'
        return "\n".join(
            [
                f'<svg class="chart" {size} viewBox="0 0 {width} {height:.0f}" role="img" '
                f'aria-label="{escape.html(description)}">',
                f'<rect class="paper" {size} rx="6"/>',
                *(
                    f'<path class="{style}" d="{outline}"/>'
                    for style, outline in [*self._boxes, *self._outlines.items()]
                ),
                *(f'<g class="{style}">{texts}</g>' for style, texts in self._texts.items()),
                "</svg>",
            ]
        )


def standalone(picture: str) -> str:
    """Makes a picture a file of its own, with as much of the style as it uses."""
    opening, _, rest = picture.partition(">")
    used = set(" ".join(re.findall(r'class="(.*?)"', rest)).split())
    style = re.sub(r"\.chart (\.[\w.]+)\{.*?\}", lambda rule: rule[0] * (set(rule[1][1:].split(".")) <= used), STYLE)
    style = re.sub(r"(--\w+):#\w+;?", lambda colour: colour[0] * (f"var({colour[1]})" in style), style)
    style = style.replace(".chart ", "").replace("\n", "")
    return f'{opening} xmlns="http://www.w3.org/2000/svg">\n<style>{style}</style>{rest}\n'
