"""The shape of one signal over the last three doublings of a run.

Growth is read from the floor: the lowest value from each sample onwards, which is what was never
given back. Spikes, sawteeth and garbage leave the floor alone.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

FEWEST_SAMPLES = 8
# A leak keeps its rate when the run doubles. Square-root growth keeps 0.71 of it, and logarithmic 0.5.
_KEPT_RATE = 0.75


@dataclass(frozen=True)
class Trend:
    span: float
    """The length of the last half of the run."""
    gain: float
    """How far the floor rose in it."""
    last_gain: float
    """The same, counting the final sample, which may be a spike, and a somewhat longer stretch."""
    total: float
    """How far the floor rose in the whole run."""
    noise: float
    """What the floor could rise by through fluctuation alone."""
    swing: float
    """The greatest height above the floor."""
    rate: float
    """Growth per unit over the last two doublings if it is steady, else over the last one."""
    steady: bool
    """It rose in each of the last three doublings, kept its rate, and has not just stopped."""
    creeping: bool
    """It rose in each of them, though perhaps by less than the noise."""
    climbing: bool
    """It rose often before the last of them, and in proportion. Fluctuation lifts a floor near its end alone."""
    is_warm: bool
    """The earliest of them holds no warm-up that dwarfs the present rate."""
    rest_span: float
    """The length of a final pause that is far longer than any before it; else 0."""
    rest_gain: float
    rises: int
    knee: float
    """Where it had made nearly all of its growth."""
    level: float


def _longest_pauses(xs: Sequence[float], floor: Sequence[float], rate: float) -> tuple[float, float]:
    """The longest pause between rises and the pause at the end, each as a ratio of positions."""
    longest, since = 1.0, xs[0]
    for index in range(1, len(xs)):
        if floor[index] - floor[index - 1] > rate * (xs[index] - xs[index - 1]) / 4:
            longest = max(longest, xs[index - 1] / since) if since else longest
            since = xs[index]
    return longest, xs[-1] / since if since else 1.0


def _slope_between_rises(xs: Sequence[float], floor: Sequence[float]) -> float:
    """From the foot of the first rise to the foot of the last, so that stairs count whole."""
    gain = floor[-1] - floor[0]
    overall = gain / (xs[-1] - xs[0])
    rises = [i for i in range(1, len(xs)) if floor[i] - floor[i - 1] > overall * (xs[i] - xs[i - 1]) / 2]
    if len(rises) < 3:
        return overall
    first, last = rises[0], rises[-1]
    if last - first + 1 == len(rises):
        return (floor[last] - floor[first - 1]) / (xs[last] - xs[first - 1])
    between_middles = (xs[last] + xs[last - 1] - xs[first] - xs[first - 1]) / 2
    return (floor[last] - floor[first]) / between_middles


def _keeps_its_rate(rates: Sequence[float]) -> bool:
    """`rates` are those of the last three doublings, the latest first."""
    return rates[0] >= _KEPT_RATE * rates[1] and rates[1] > rates[0] / 4 > 0 and rates[2] > 0


def _rates_along_stairs(xs: Sequence[float], floor: Sequence[float], rate: float) -> list[float]:
    """The three rates along the line through the stairs' tops, where a doubling holds one stair, or none or two."""
    tops = [i for i in range(1, len(xs)) if floor[i] - floor[i - 1] > rate * (xs[i] - xs[i - 1]) and xs[i] > xs[i - 1]]
    places = [xs[i] for i in tops]
    if len(tops) < 4 or places[0] > places[-1] / 8 or places[-1] < 1.3 * places[-2]:
        return [0, 0, 0]

    def height(x: float) -> float:
        after = min(bisect_right(places, x), len(tops) - 1)
        a, b = tops[after - 1], tops[after]
        return floor[a] + (floor[b] - floor[a]) * (x - xs[a]) / (xs[b] - xs[a])

    return [(height(x) - height(x / 2)) / (x / 2) for x in (places[-1], places[-1] / 2, places[-1] / 4)]


def trend(xs: Sequence[float], ys: Sequence[float]) -> Trend | None:
    """None when the samples are too few to tell."""
    if len(xs) < FEWEST_SAMPLES or xs[-1] <= 0:
        return None
    floor = list(accumulate(reversed(ys), min))[::-1]
    # The final sample has no later one to vouch for it, so the horizon is the one before.
    end = len(xs) - 2
    half, quarter, eighth = (max(bisect_right(xs, xs[end] / share) - 1, 0) for share in (2, 4, 8))
    if not xs[half] < xs[end]:
        return None
    falls = sorted(ys[index] - floor[index] for index in range(quarter, len(xs)))
    noise = 2 * falls[len(falls) * 3 // 4]
    windows = ((half, end), (quarter, half), (eighth, quarter))
    gains = [floor[b] - floor[a] for a, b in windows]
    rates = [gain / (xs[b] - xs[a]) if xs[b] > xs[a] else 0 for gain, (a, b) in zip(gains, windows, strict=True)]
    earlier_pause, final_pause = _longest_pauses(xs[eighth:], floor[eighth:], max(rates[:2]))
    keeps_its_rate = _keeps_its_rate(rates) or _keeps_its_rate(_rates_along_stairs(xs[: end + 1], floor, rates[0]))
    steady = gains[0] > noise and keeps_its_rate and final_pause <= 1.05 * earlier_pause
    early_rises = len(set(floor[eighth : half + 1])) - 1
    total = floor[-1] - floor[0]
    rest = min(bisect_right(xs, xs[-1] / final_pause * 0.999), len(xs) - 1)
    has_stopped = final_pause >= max(1.25, earlier_pause**2) and len(xs) - rest > 2
    return Trend(
        span=xs[end] - xs[half],
        gain=gains[0],
        last_gain=floor[-1] - floor[max(bisect_right(xs, 0.4 * xs[-1]) - 1, 0)],
        total=floor[end] - floor[0],
        noise=noise,
        swing=falls[-1],
        rate=_slope_between_rises(xs[quarter:-1], floor[quarter:-1]) if steady else rates[0],
        steady=steady,
        creeping=gains[0] > noise / 4 and gains[1] > noise / 8 and gains[2] > 0,
        climbing=early_rises >= 4 and gains[1] + gains[2] > gains[0] / 2 > 0,
        is_warm=rates[2] <= 4 * rates[0],
        rest_span=xs[-1] - xs[rest] if has_stopped else 0,
        rest_gain=floor[-1] - floor[rest],
        rises=sum(floor[i] - floor[i - 1] > total / 100 for i in range(1, len(xs))),
        knee=next(x for x, low in zip(xs, floor, strict=True) if low - floor[0] >= 0.97 * (floor[end] - floor[0])),
        level=floor[end],
    )
