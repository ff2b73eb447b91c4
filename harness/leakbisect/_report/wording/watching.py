"""What `watch` says of a process or a job, besides its verdict."""

import signal
from collections.abc import Callable, Sequence

from .observed import duration
from .probes import exit_phrase


def _left_behind(pids: Sequence[int]) -> str:
    if not pids:
        return ""
    count = "1 process" if len(pids) == 1 else f"{len(pids):,} processes"
    return f" It left {count} running; to go on with the largest: `leakbisect watch {pids[0]}`"


def _job_ended(status: int, left: Sequence[int]) -> str:
    cause = ", as when memory runs out" * (-status == signal.SIGKILL)
    return f"The job {exit_phrase(status)}{cause}." + _left_behind(left)


SENTENCES: dict[str, Callable[..., str]] = {
    # Reasons
    "job failed": lambda: "the job failed, so its memory says little",
    "grew until it ended": lambda until: (
        f"it grew steadily for {duration(until)}, and gave that back only as a process or its work ended; "
        "that is a leak unless it was loading data"
    ),
    # Notes
    "job ended": _job_ended,
    "watched process ended": lambda left: "The process ended." + _left_behind(left),
    "idle throughout": lambda: "It used no processor time while it was watched. A leak shows only under load.",
    "so far": lambda: "This is the verdict so far, of a watch that is still under way or was killed.",
}
