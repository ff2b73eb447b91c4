"""The smallest set of changes that carries a leak.

Halving finds one culprit among n changes in about log2(n) tests. Where neither half leaks, or a mix
cannot be installed, it goes on as Zeller's ddmin does, with smaller parts and their complements.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")
Test = Callable[[frozenset[T]], bool | None]
"""Whether the good side leaks with these changes made; None when that mix cannot be tested."""


def _split(items: list[T], parts: int) -> list[list[T]]:
    return [items[len(items) * part // parts : len(items) * (part + 1) // parts] for part in range(parts)]


def minimise(changes: Sequence[T], test: Test[T]) -> list[T]:
    """All the changes together are known to leak, and none of them not to.

    The result was tested and leaks, and no longer does (or cannot be installed) with any one change less.
    """
    known: dict[frozenset[T], bool | None] = {frozenset(changes): True, frozenset(): False}

    def leaks(items: Sequence[T]) -> bool | None:
        key = frozenset(items)
        if key not in known:
            known[key] = test(key)
        return known[key]

    def halve(suspects: list[T], needed: list[T]) -> list[T]:
        """The shortest prefix of the suspects that leaks together with `needed`."""
        clean, leaking = 0, len(suspects)
        skipped: set[int] = set()
        while options := [length for length in range(clean + 1, leaking) if length not in skipped]:
            length = min(options, key=lambda length: abs(2 * length - clean - leaking))
            result = leaks([*needed, *suspects[:length]])
            if result is None:
                skipped.add(length)
            elif result:
                leaking = length
            else:
                clean = length
        return suspects[:leaking]

    # The last change of the shortest leaking prefix is needed; repeat on those before it.
    needed: list[T] = []
    suspects = list(changes)
    while suspects and not leaks(needed):
        *suspects, last = halve(suspects, needed)
        needed.append(last)
    current, parts = [change for change in changes if change in needed], 2
    while len(current) > 1:
        pieces = _split(current, min(parts, len(current)))
        rests = [[change for change in current if change not in piece] for piece in pieces]
        if smaller := next((option for option in [*pieces, *rests] if leaks(option)), None):
            current, parts = smaller, 2
        elif parts >= len(current):
            break
        else:
            parts *= 2
    return current
