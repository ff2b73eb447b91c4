"""Says how large a download is before it starts, where that is a gigabyte or more."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from .._units import format_bytes

LARGE = 1 << 30
_MOST_NAMED = 3


@dataclass
class _SearchAhead:
    package: str
    releases: int
    is_announced: bool = False


class Downloads:
    def __init__(self, note: Callable[[str], None]) -> None:
        self._note, self._lock = note, threading.Lock()
        self._search: _SearchAhead | None = None

    def expect(self, package: str, releases: int) -> None:
        """The environments to come are those of a search, which gets one note for all of them."""
        self._search = _SearchAhead(package, releases)

    def is_worth_a_note(self, sizes: Mapping[str, int]) -> bool:
        is_said = self._search and self._search.is_announced
        return not is_said and sum(sizes.values()) + self._further(sizes) >= LARGE

    def announce(self, sizes: Mapping[str, int]) -> None:
        """`sizes` are in bytes, by package."""
        with self._lock:
            if not self.is_worth_a_note(sizes):
                return
            total, largest = sum(sizes.values()), sorted(sizes, key=lambda name: -sizes[name])
            named = ", ".join(f"{name} {format_bytes(sizes[name])}" for name in largest[:_MOST_NAMED])
            more = f" and {len(sizes) - _MOST_NAMED} more" * (len(sizes) > _MOST_NAMED)
            text = f"About to download {format_bytes(total)}: {named}{more}."
            if (search := self._search) and (further := self._further(sizes)):
                search.is_announced = True
                text += (
                    f" The search may take up to {search.releases} releases of {search.package}: "
                    f"{format_bytes(total + further)} in all, and more where their dependencies differ. "
                    "A narrower range takes less."
                )
            self._note(text)

    def _further(self, sizes: Mapping[str, int]) -> int:
        return sizes.get(self._search.package, 0) * (self._search.releases - 1) if self._search else 0
