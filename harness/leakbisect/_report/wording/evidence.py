"""How far a probe's evidence can be trusted."""

from collections.abc import Callable

_ALLOCATIONS = {"malloc": "what C's malloc hands out", "objects": "Python's small objects"}


def _counters_stepped_aside(missed: list[str]) -> str:
    return (
        f"The heap's counters do not see {' or '.join(_ALLOCATIONS[kind] for kind in missed)} with this allocator, so "
        "they were not used. The resident size was judged instead, in which a small leak takes longer to show."
    )


SENTENCES: dict[str, Callable[..., str]] = {
    "counters stepped aside": _counters_stepped_aside,
}
