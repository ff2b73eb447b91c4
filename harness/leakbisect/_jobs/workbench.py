"""What every command needs at hand to measure."""

from collections.abc import Sequence
from dataclasses import dataclass

from .._units import format_bytes
from . import machine
from .lab import Job, Lab
from .options import Options
from .pool import Pool


@dataclass(frozen=True)
class Workbench:
    options: Options
    lab: Lab

    def pool(self, jobs: Sequence[Job]) -> Pool:
        """A pool that is as wide as the machine allows for jobs like these."""
        cap = max(job.limits.max_memory for job in jobs)
        # Probes that write in place would read each other's half-written files.
        asked = self.options.jobs or (1 if self.options.in_place else None)
        width = machine.width(asked, cap)
        if asked and width < asked:
            self.lab.progress.note(
                f"Running {width} at a time, not {asked}: each may use {format_bytes(cap)}, and "
                f"{format_bytes(machine.available_memory())} is free. Lower --max-memory to run more."
            )
        return Pool(self.lab, width)
