"""What a probe's processes noted in passing. `inside/leakbisect_journal.py` writes it."""

from dataclasses import dataclass, field

BLIND = b"b"


@dataclass
class Journal:
    uncounted: set[str] = field(default_factory=set)
    """The allocations that some process's counters failed to see, so that they stepped aside."""

    def take_in(self, written: bytes) -> None:
        for entry in set(written.split(b"\0")[:-1]):
            if entry[:1] == BLIND:
                self.uncounted.add(entry[1:].decode())
