"""How much a traced process grew, and where: in Python's heap, the native heap or mappings. Pure."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from .._model.explanation import Shares
from .._model.meters import LIVE_HEAP, MEMORY, Unit
from .._model.verdict import Verdict
from .untraced import UntracedGrowth

NOTABLE_SHARE = 0.2
LEADING_SHARE = 0.05
"""Of all growth. What has less is never given as the answer."""
NOISE_BYTES = 4096
"""Any Python process, with our thread in it, moves by about this much between two censuses."""
LEAST_SEEN = 0.3
"""__sizeof__ misses up to about half of what some objects take, so only a wider gap means unseen objects."""
CLEAR_OF_THE_SWING = 2
"""Times the swing. Less growth than this could be the script's temporary data."""
# Of the swing. A peak inside native code may be taller than any sample saw.
_MOST_GIVEN_BACK = 0.75
# A line that keeps less than this share of its pace after the mark was replacing older objects.
_KEPT_PACE = 0.25
_NEARLY = 0.8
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


def _counted(answer: dict[str, Any]) -> int:
    """How much the objects that the census saw have grown."""
    return max(sum(int(size) for _, _, size in answer["types"]), 0)


def _size_of(lines: Sequence[dict[str, Any]]) -> int:
    return sum(int(line["size"]) for line in lines)


def python_growth(answer: dict[str, Any], late_share: float, swing: int) -> tuple[float, list[dict[str, Any]]]:
    """With the lines that it comes from."""
    lines = [line for line in answer["sites"] if line["late"] >= _KEPT_PACE * late_share * line["size"]]
    if swing and answer["live"] is not None and answer["live"] > max(swing, _NEARLY * _size_of(answer["sites"])):
        lines = answer["sites"]  # the heap has grown by all that they hold, so they replaced nothing
    by_lines = _size_of(lines)
    python = max(by_lines, _counted(answer))
    if answer["live"] is not None:
        # Objects that replace untraced ones look like growth, but cannot outgrow the heap.
        python = min(python, max(answer["live"] + swing, 0))
    # Growth that comes in bursts may have paused since the mark.
    candidates = answer["sites"] if by_lines < LEAST_SEEN * python else lines
    return python, [line for line in candidates if line["size"] <= 2 * python]


def without_set_up(answer: dict[str, Any], untraced: UntracedGrowth | None) -> dict[str, Any]:
    """The one leap that the ordinary probe saw may fall into the trace of a plain script."""
    if not (untraced and untraced.swing and untraced.set_up and answer["live"] is not None):
        return answer
    rest = answer["live"] - untraced.set_up
    has_leapt = abs(rest) < answer["live"] / 2 and _counted(answer) < untraced.set_up / 2
    return {**answer, "live": max(rest, _counted(answer))} if has_leapt else answer


def _grew_in_both_stages(answer: dict[str, Any]) -> bool:
    lines = [line for line in answer["sites"] if 0 < line["late"] < line["size"]]
    return bool(_size_of(lines) >= _NEARLY * answer["live"] > 0)


def missed_growth(
    answer: dict[str, Any], steps: Sequence[int], untraced: UntracedGrowth | None, unit: Unit, awaited: float
) -> bool:
    """Whether the heap grew far less under tracing than without, so that what the trace shows is something else."""
    answer = without_set_up(answer, untraced)
    if (
        untraced is None
        or untraced.live is None
        or answer["live"] is None
        or untraced.live < NOTABLE_SHARE * untraced.resident
    ):
        return False
    length = NOTABLE_SHARE * (steps[-1] - steps[0]) if unit == "step" else sum(answer["seconds"]) / _GREATEST_SLOWDOWN
    python = min(max(_counted(answer), answer["late"]), answer["live"] + untraced.swing)
    # Temporary data must not pass for growth, unless the trace has waited until it could not.
    heap = answer["live"] - untraced.swing * (untraced.swing > awaited)
    if awaited > untraced.swing and _grew_in_both_stages(answer):
        # Tracing may slow it too much for that. But what was given back since the peak is no longer in the way.
        awaited -= CLEAR_OF_THE_SWING * min(answer["given_back"], _MOST_GIVEN_BACK * untraced.swing)
    return bool(max(heap, python) < max(untraced.live * length, awaited / 2, NOISE_BYTES))


def may_be_temporary(answer: dict[str, Any], untraced: UntracedGrowth, awaited: float) -> bool:
    """Whether a plain script's trace had to settle for less growth than the data that comes and goes."""
    return 0 < awaited <= untraced.swing and _size_of(answer["sites"]) < untraced.swing


def met_imports(answer: dict[str, Any], unit: Unit) -> bool:
    """Whether a plain script was still setting up. The census cannot tell a new module's objects from a leak."""
    return unit == "second" and answer["imports"] > max(_size_of(answer["sites"]), NOISE_BYTES)


def traced_shares(python: float, live: int | None, untraced: UntracedGrowth | None, length: float) -> Shares | None:
    if untraced is None or untraced.live is None or live is None:
        return shares(untraced, None)
    # Tracing never makes a process grow faster, but native code may set something up, once, in a short trace.
    usual = untraced.live * length
    if untraced.swing > python >= LEADING_SHARE * usual > 0 and python < (1 - NOTABLE_SHARE) * usual:
        # Temporary data hides whether the rest is native, or was lost to the slowness of tracing.
        mappings = parts(shares(untraced, 1)).get("mappings", 0)
        if live - python <= untraced.swing and mappings < 1 - NOTABLE_SHARE:
            return Shares(None, None, None)
    grown = max(live, python)
    return shares(untraced, min(python / (min(grown, usual) if usual > 0 else grown), 1) if grown > NOISE_BYTES else 0)


def fills_reserved_memory(untraced: UntracedGrowth | None) -> bool:
    if untraced is None or untraced.resident <= 0:
        return False
    return max(untraced.address_space, untraced.live or 0) < NOTABLE_SHARE * untraced.resident


def at_its_usual_share(steps: Sequence[int], others: Sequence[int], verdict: Verdict) -> list[int]:
    """The requests it would take for a server's worker to do what it did under tracing, when it gets fewer of them.

    What the other workers' heaps gained tells how many were theirs.
    """
    memory = verdict.growth(MEMORY)
    if not (
        verdict.rate and verdict.total_rate and verdict.resource == MEMORY and memory and memory.seen_by == LIVE_HEAP
    ):
        return list(steps)
    usual = [steps[0]]
    for (before, after), (held, holds) in zip(pairwise(steps), pairwise(others), strict=True):
        own = verdict.total_rate * (after - before) - max(holds - held, 0)
        usual.append(usual[-1] + max(round(own / verdict.rate), 1))
    return usual
