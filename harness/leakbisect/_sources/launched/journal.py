"""What a probe's processes noted in passing. `inside/leakbisect_journal.py` and the supervisor write it."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from .inside.leakbisect_journal import BLIND, FILE, INCOMPLETE, LARGEST, LISTING


@dataclass
class Journal:
    uncounted: set[str] = field(default_factory=set)
    """The allocations that some process's counters failed to see, so that they stepped aside."""
    files: set[str] = field(default_factory=set)
    """The absolute paths that were opened or looked for."""
    listings: set[str] = field(default_factory=set)
    is_complete: bool = True
    """False after more paths than are worth following."""

    def take_in(self, written: bytes, scratch: Path) -> None:
        self.is_complete &= len(written) < LARGEST
        for entry in set(written.split(b"\0")[:-1]):
            # A copy of the user's folder stands for the folder. All else in the scratch folder was the probe's own.
            kind, text = entry[:1], os.fsdecode(entry[1:]).replace(f"{scratch}/copy/", "/", 1)
            if kind == BLIND:
                self.uncounted.add(text)
            elif kind == INCOMPLETE:
                self.is_complete = False
            elif kind in (FILE, LISTING) and not text.startswith(str(scratch)):
                (self.files if kind == FILE else self.listings).add(text)
