"""The shape of one signal over the last three doublings of a run.

Growth is read from the floor: the lowest value from each sample onwards, which is what was never
given back. Spikes, sawteeth and garbage leave the floor alone.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from . import thresholds as t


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
    lasting: bool
    """The same, though it may have slowed as much as a leak slows a program that searches what it has leaked."""
    creeping: bool
    """It rose in each of them, though perhaps by less than the noise."""
    climbing: bool
    """It rose often before the last of them, and in proportion. Fluctuation lifts a floor near its end alone."""
    is_warm: bool
    """The earliest of them holds no warm-up that dwarfs the present rate."""
    rest_span: float
    """The length of a final pause that is far longer than any before it; else 0."""
    rest_gain: float
    """How far the floor rose in that pause."""
    rises: int
    """How often the floor rose in the whole run."""
    knee: float
    """Where it had made nearly all of its growth."""


def floor_of(ys: Sequence[float]) -> list[float]:
    return list(accumulate(reversed(ys), min))[::-1]


def interpolate(x: float, xs: Sequence[float], ys: Sequence[float]) -> float:
    """Straight between two samples, and level beyond the first and the last."""
    after = min(max(bisect_right(xs, x), 1), len(xs) - 1)
    (a, b), (low, high) = xs[after - 1 : after + 1], ys[after - 1 : after + 1]
    return low + (high - low) * min(max((x - a) / (b - a), 0), 1) if b > a else high


def _longest_pauses(xs: Sequence[float], floor: Sequence[float], rate: float) -> tuple[float, float]:
    """The longest pause between rises and the pause at the end, each as a ratio of positions."""
    longest, since = 1.0, xs[0]
    for index in range(1, len(xs)):
        if floor[index] - floor[index - 1] > t.PAUSE_SHARE * rate * (xs[index] - xs[index - 1]):
            longest = max(longest, xs[index - 1] / since) if since else longest
            since = xs[index]
    return longest, xs[-1] / since if since else 1.0


def _slope_between_rises(xs: Sequence[float], floor: Sequence[float]) -> float:
    """From the foot of the first rise to the foot of the last, so that stairs count whole."""
    gain = floor[-1] - floor[0]
    overall = gain / (xs[-1] - xs[0])
    rises = [i for i in range(1, len(xs)) if floor[i] - floor[i - 1] > t.STAIR_SHARE * overall * (xs[i] - xs[i - 1])]
    if len(rises) < t.FEWEST_STAIRS:
        return overall
    first, last = rises[0], rises[-1]
    if last - first + 1 == len(rises):
        return (floor[last] - floor[first - 1]) / (xs[last] - xs[first - 1])
    between_middles = (xs[last] + xs[last - 1] - xs[first] - xs[first - 1]) / 2
    return (floor[last] - floor[first]) / between_middles


def _keeps_its_rate(rates: Sequence[float], share: float = t.KEPT_RATE) -> bool:
    """`rates` are those of the last three doublings, the latest first."""
    last, middle, earliest = rates
    return last >= share * middle and middle > last / t.GREATEST_SPEED_UP > 0 and earliest > 0


def _rates_along_stairs(xs: Sequence[float], floor: Sequence[float], rate: float) -> list[float]:
    """The three rates along the line through the stairs' tops, where a doubling holds one stair, or none or two."""
    tops = [i for i in range(1, len(xs)) if floor[i] - floor[i - 1] > rate * (xs[i] - xs[i - 1]) and xs[i] > xs[i - 1]]
    places = [xs[i] for i in tops]
    spans_three_doublings = len(tops) >= t.FEWEST_DOUBLING_STAIRS and places[0] <= t.WARM_UP_SHARE * places[-1]
    if not spans_three_doublings or places[-1] < t.STAIR_SPACING * places[-2]:
        return [0, 0, 0]
    before_last, last = (floor[top] - floor[top - 1] for top in tops[-2:])
    if not t.STAIR_SPACING <= last / before_last <= t.GREATEST_STAIR_FACTOR:
        return [0, 0, 0]

    def height(x: float) -> float:
        after = min(bisect_right(places, x), len(tops) - 1)
        a, b = tops[after - 1], tops[after]
        return floor[a] + (floor[b] - floor[a]) * (x - xs[a]) / (xs[b] - xs[a])

    return [(height(x) - height(x / 2)) / (x / 2) for x in (places[-1], places[-1] / 2, places[-1] / 4)]


def _steady_rate(xs: Sequence[float], floor: Sequence[float], along_stairs: Sequence[float]) -> float:
    """A table that is about to double shows only half of its rate, so there the line through its tops counts."""
    slope = _slope_between_rises(xs, floor)
    return along_stairs[0] if _keeps_its_rate(along_stairs) and along_stairs[0] > t.STAIR_SPACING * slope else slope


def _index_at(xs: Sequence[float], x: float) -> int:
    """Of the last sample up to `x`."""
    return max(bisect_right(xs, x) - 1, 0)


def _rest(xs: Sequence[float], earlier_pause: float, final_pause: float) -> tuple[int, bool]:
    """The sample at which the final pause began, and whether it is too long to be one more pause."""
    # A little earlier, so that rounding does not step past that sample.
    start = min(bisect_right(xs, xs[-1] / final_pause * 0.999), len(xs) - 1)
    # Pauses are ratios of positions, so the square is a pause as long again.
    is_long = final_pause >= max(t.SHORTEST_REST, earlier_pause**2)
    return start, is_long and len(xs) - start >= t.FEWEST_SAMPLES_AT_REST


def trend(xs: Sequence[float], ys: Sequence[float]) -> Trend | None:
    """None when the samples are too few to tell."""
    if len(xs) < t.FEWEST_SAMPLES or xs[-1] <= 0:
        return None
    floor = floor_of(ys)
    # The final sample has no later one to vouch for it, so the horizon is the one before.
    end = len(xs) - 2
    half, quarter, eighth = (_index_at(xs, xs[end] / 2**back) for back in (1, 2, 3))
    if not xs[half] < xs[end]:
        return None
    heights = sorted(ys[index] - floor[index] for index in range(quarter, len(xs)))
    noise = t.NOISE_FACTOR * heights[int(t.NOISE_QUANTILE * len(heights))]
    doublings = ((half, end), (quarter, half), (eighth, quarter))
    gain, *earlier_gains = gains = [floor[b] - floor[a] for a, b in doublings]
    rates = [(floor[b] - floor[a]) / (xs[b] - xs[a]) if xs[b] > xs[a] else 0 for a, b in doublings]
    rate, middle_rate, earliest_rate = rates
    earlier_pause, final_pause = _longest_pauses(xs[eighth:], floor[eighth:], max(rate, middle_rate))
    along_stairs = _rates_along_stairs(xs[: end + 1], floor, rate)
    keeps_its_rate = _keeps_its_rate(rates) or _keeps_its_rate(along_stairs)
    goes_on = gain > noise and final_pause <= t.PAUSE_TOLERANCE * earlier_pause
    steady = goes_on and keeps_its_rate
    early_climbs = len(set(floor[eighth : half + 1])) - 1
    rest, has_stopped = _rest(xs, earlier_pause, final_pause)
    total, smallest_rise = floor[end] - floor[0], t.RISE_SHARE * (floor[-1] - floor[0])
    return Trend(
        span=xs[end] - xs[half],
        gain=gain,
        last_gain=floor[-1] - floor[_index_at(xs, t.LAST_STRETCH_START * xs[-1])],
        total=total,
        noise=noise,
        swing=heights[-1],
        rate=_steady_rate(xs[quarter:-1], floor[quarter:-1], along_stairs) if steady else rate,
        steady=steady,
        lasting=goes_on and _keeps_its_rate(rates, t.KEPT_RATE_WHEN_SLOWED),
        creeping=all(gained > share * noise for gained, share in zip(gains, t.CREEP_IN_NOISE, strict=True)),
        climbing=early_climbs >= t.FEWEST_CLIMBS and sum(earlier_gains) > t.EARLY_GAIN_SHARE * gain > 0,
        is_warm=earliest_rate <= t.WARM_UP_FACTOR * rate,
        rest_span=xs[-1] - xs[rest] if has_stopped else 0,
        rest_gain=floor[-1] - floor[rest],
        rises=sum(floor[i] - floor[i - 1] > smallest_rise for i in range(1, len(xs))),
        knee=next(x for x, low in zip(xs, floor, strict=True) if low - floor[0] >= t.KNEE_SHARE * total),
    )
