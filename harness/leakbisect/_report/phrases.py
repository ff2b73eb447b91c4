"""Plain-text phrases for one verdict or probe: its growth, peak, tolerance, time to the limit and account."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from .._model.findings import Threshold
from .._model.meters import MEMORY, PERCENT, RESIDENT, resources
from .._model.probe import Probe, SweptTest
from .._model.sentences.observed import duration
from .._model.series import Share
from .._model.verdict import Account, Verdict
from .._units import MIB, format_bytes, format_number, per_hour

# The limit outside the heap is stated only if it is this many times the heap's.
_NOTABLY_COARSER = 2
# Runs of one program differ by tens of percent in rate and pace. A forecast's range allows for that.
_FORECAST_MARGIN = 1.3
# Any program gains a little that no experiment gives back, so less is not called unexplained.
_MIN_UNEXPLAINED_BYTES, _MIN_UNEXPLAINED_SHARE = 8 * MIB, 0.2
_DAY = 86400
_TIME_UNITS = {"year": 365 * _DAY, "month": 30 * _DAY, "day": _DAY, "hour": 3600, "minute": 60, "second": 1}
_LIMITS = {"given": "the limit of {}", "container": "the container's limit of {}", "machine": "the machine's {}"}


def from_to(first: str, last: str) -> str:
    return first if first == last else f"{first} to {last}"


def capitalised(text: str) -> str:
    """Raises the first letter. Unlike `str.capitalize`, it leaves the others alone."""
    return text[:1].upper() + text[1:]


def as_sentence(text: str) -> str:
    return text and f"{capitalised(text).rstrip('.')}."


# Growth


def position(at: float, verdict: Verdict) -> str:
    return f"step {at:,.0f}" if verdict.unit == "step" else duration(at)


def run_length(verdict: Verdict) -> str:
    return f"{verdict.length:,.0f} steps" if verdict.unit == "step" else duration(verdict.length)


def _amount(verdict: Verdict) -> str:
    if verdict.rate is None:
        return ""
    resource = verdict.resource or MEMORY
    if verdict.kind == "flat":
        return f"< {resource.format_rate(verdict.detection_limit or 0, verdict.unit)}"
    rate = resource.format_rate(verdict.rate, verdict.unit)
    if verdict.ceiling is None:
        # How a server's workers share the requests is chance, so one worker's rate says little.
        is_shared = len(verdict.growing) > 1 and verdict.total_rate
        return f"{resource.format_rate(verdict.total_rate or 0, verdict.unit)} in all" if is_shared else rate
    ceiling = resource.format_amount(verdict.ceiling)
    if verdict.plateau_at is not None:
        return f"{ceiling} by {position(verdict.plateau_at, verdict)}"
    return f"{rate}, projects to {ceiling}"


def growth(verdict: Verdict) -> str:
    """The growth, as in `900 B/step`, `< 4 B/step` or `19 MiB by step 4,000`. Empty where there is no rate."""
    return _amount(verdict) + " (tolerated)" * verdict.tolerated


def kind_and_cause(verdict: Verdict) -> str:
    return verdict.kind + f" ({verdict.cause})" * bool(verdict.cause) + " (tolerated)" * verdict.tolerated


def process_name(label: str) -> str:
    """A process's label without any path, which may be truncated so that its home folder escaped redaction."""
    return re.sub(r" \((?:/|[A-Za-z]:\\).*\)$", "", label)


def where(verdict: Verdict) -> str:
    """The processes that grow."""
    others = len(verdict.growing) - 1
    return process_name(verdict.process or "") + (f" and {others} more" if others > 0 else "")


def sweep_outcome(tests: Sequence[SweptTest]) -> str:
    words = {"": "found", "flat": "at rest", "inconclusive": "gaining", "untestable": "skipped"}
    counts = Counter[str](test.verdict.kind if test.verdict else "" for test in tests)
    return ", ".join(f"{counts[kind]:,} {word}" for kind, word in words.items() if counts[kind])


def so_far(verdict: Verdict) -> str:
    return ", ".join(filter(None, [f"{verdict.kind} so far", growth(verdict), f"after {run_length(verdict)}"]))


def detection_limit_sentence(verdict: Verdict, seconds: float) -> str:
    """The length and the detection limit of a clean run."""
    limit = verdict.detection_limit or 0
    watched = f"{seconds:,.{0 if seconds >= 10 else 1}f} s" + f" ({run_length(verdict)})" * (verdict.unit == "step")

    def size(rate: float) -> str:
        hourly = format_bytes(per_hour(rate, verdict.length, seconds))
        return f"{MEMORY.format_rate(rate, verdict.unit)} ({hourly} an hour)"

    # The counters do not see a raw mapping, or a library with an allocator of its own.
    outside = dict(memory.limits).get(RESIDENT, 0) if (memory := verdict.growth(MEMORY)) else 0
    smallest = size(limit) + f", or {size(outside)} outside the heap" * (outside > _NOTABLY_COARSER * limit)
    return f"Watched for {watched}. The smallest leak that it would have seen is {smallest}."


def buffer_caveat(verdict: Verdict) -> str:
    """The warning that lasting growth may be a buffer which was not full yet."""
    holder = "buffer" if verdict.resource and verdict.resource.in_bytes else "pool"
    size = "of N steps" if verdict.unit == "step" else "that takes N seconds to fill"
    length = "to the end of the run" if verdict.started_at else f"for all {run_length(verdict)}"
    return (
        f"It grew {length}, but a larger {holder} would look the same. "
        f"If you keep a {holder} {size}, rerun with --horizon 3N."
    )


# Peaks


def peak(verdict: Verdict) -> str:
    return "over " * verdict.peak_is_lower_bound + format_bytes(verdict.peak or 0) if verdict.has_peak else ""


def peak_or_verdict(verdict: Verdict) -> str:
    """The result of a run that measured a peak. Its verdict matters only if it has none."""
    return f"peak {peak(verdict)}" if verdict.has_peak else verdict.kind


def peak_rise(low: Verdict, high: Verdict) -> str:
    factor = (high.peak or 0) / (low.peak or 1)
    times = f"{factor:.1f} times as much" if factor >= 2 else f"{factor - 1:.0%} more"
    return f"from {peak(low)} to {peak(high)}" + f" ({times})" * (not high.peak_is_lower_bound)


def peak_threshold(threshold: Threshold) -> str:
    return f"{threshold.share:.0%} and {format_bytes(threshold.bytes)}"


# --max-rate and --limit


def tolerance_sentence(verdict: Verdict) -> str | None:
    """Whether --max-rate tolerates the growth, and if not, why."""
    if verdict.max_rate is None or verdict.rate is None or not (verdict.grows or verdict.kind == "inconclusive"):
        return None
    allowed, rate = (MEMORY.format_rate(each, verdict.unit) for each in (verdict.max_rate, verdict.whole_rate))
    if verdict.tolerated:
        whether = "Whether or not it levels off, its" if verdict.kind == "inconclusive" else "Its"
        return f"{whether} growth of {rate} is tolerated: --max-rate is {allowed}."
    if others := [resource for resource in verdict.growing_resources if not resource.in_bytes]:
        what = f"{others[0].noun}s" if others[0] in resources() else "numbers that are not sizes"
        return f"--max-rate is a size, and tolerates no growth in {what}."
    if verdict.grows and verdict.whole_rate > verdict.max_rate:
        return f"Its growth of {rate} is over the --max-rate of {allowed}."
    return f"This run cannot show that its growth stays within the --max-rate of {allowed}."


def _round_range(amount: float) -> str:
    """The margin around `amount`, rounded outwards to one digit or to a half of the next."""

    def grid(value: float) -> int:
        power = 10 ** max(math.floor(math.log10(value)), 0)
        return int(power // 2 if 10 <= value < 3 * power else power)

    low, high = max(amount / _FORECAST_MARGIN, 1), max(amount * _FORECAST_MARGIN, 2)
    return f"{math.floor(low / grid(low)) * grid(low):,} to {math.ceil(high / grid(high)) * grid(high):,}"


def time_range(seconds: float) -> str:
    if seconds / _FORECAST_MARGIN > 10 * _TIME_UNITS["year"]:
        return "more than 10 years"
    for unit, length in _TIME_UNITS.items():
        if seconds / _FORECAST_MARGIN >= length:
            return f"{_round_range(seconds / length)} {unit}s"
    return "a second or two"


def time_to_limit_sentence(probe: Probe) -> str | None:
    """When memory runs out, if the growth goes on."""
    limit, forecast = probe.memory_limit, probe.exhaustion
    if probe.resource == PERCENT and forecast and forecast.seconds:
        return f"At this rate it reaches 100% in {time_range(forecast.seconds)}."
    if not (limit and probe.leaks_bytes):
        return None
    if not (forecast and limit.size):
        return "To learn when memory runs out, pass --limit with what the job may use, such as --limit 16GiB."
    used, reached = format_bytes(forecast.in_use), _LIMITS[limit.origin].format(format_bytes(limit.size))
    if not forecast.units:
        return f"It uses {used}, so it has reached {reached} already."
    opening = f"At this rate it grows from {used} to {reached} in"
    if probe.unit == "second":
        return f"{opening} {time_range(forecast.units)}."
    steps = f"{opening} {_round_range(forecast.units)} steps"
    if not (forecast.seconds and forecast.pace):
        return f"{steps}."
    return f"{steps}: {time_range(forecast.seconds)} at this run's {format_number(forecast.pace)} steps a second."


# The account of memory


def share_clause(share: Share) -> str:
    """What one experiment gave back. It gets no full stop and no capital, since it may begin with a name."""
    size = format_bytes(share.size)
    bound = f"; `{share.setting}` bounds it" * bool(share.setting)
    match share.kind:
        case "garbage":
            return f"{size} was cyclic garbage"
        case "retention":
            return f"{share.setting or 'malloc_trim(0)'} gave back {size} that the allocator had kept"
        case "native cache":
            return f"{share.name} held {size}{bound}"
        case "compilation":
            remedy = "pad the inputs to a few shapes" + f", or use `{share.setting}`" * bool(share.setting)
            return f"{share.name} held {size}: it compiles anew for each shape; {remedy}"
        case "buffer":
            return f"`{share.name}` held {size}{bound or '; it has a bound'}"
        case "holder":
            return f"`{share.name}` held {size}"
        case "copy-on-write":
            return f"{size} was pages that forked workers had copied"


def account_sentences(account: Account) -> str:
    """How the memory that a user sees changed during the run, and what the experiments found it to be."""
    start, end, peak = map(format_bytes, (account.start, account.end, account.peak))
    course = f"stayed at {end}" if start == end else f"went from {start} to {end}"
    clauses = [f"Memory {course}, with a peak of {peak}", *map(share_clause, account.shares)]
    gain = account.end - account.start
    rest = gain - sum(share.size for share in account.shares)
    if rest >= max(_MIN_UNEXPLAINED_BYTES, _MIN_UNEXPLAINED_SHARE * gain):
        clauses.append(f"The {'other' if account.shares else 'gain of'} {format_bytes(rest)} is unexplained")
    return ". ".join(clauses) + "."
