"""What a process owes to the one that started it: its command, and pages that they share since a fork."""

import contextlib
import shlex
from pathlib import Path

from .launch import INSIDE

_RUNNER = str(INSIDE / "leakbisect_runner.py")
_IN_PLACE_OF_THE_RUNNER = {"module": ["-m"], "test": ["-m", "pytest"], "notebook": ["-m", "IPython"]}
_SHARES = {b"Anonymous": 1, b"Swap": 1, b"Pss_Anon": -1, b"SwapPss": -1}


def command_of(words: list[str]) -> str:
    """As the user would have typed it, without our runner."""
    if _RUNNER in words:
        runner = words.index(_RUNNER)
        words[runner : runner + 2] = _IN_PLACE_OF_THE_RUNNER.get(words[runner + 1], [])
    words = list(filter(None, words))
    # A process that sets its own title has it all in one word.
    return shlex.join(words) if len(words) > 1 else "".join(words).strip()


def borne_by_others(pid: int) -> int | None:
    """Bytes of its anonymous memory, less its proportional share of them. None before Linux 5.3."""
    with contextlib.suppress(OSError, KeyError):
        lines = (line.partition(b":") for line in Path(f"/proc/{pid}/smaps_rollup").read_bytes().splitlines())
        sizes = {name: int(value.split()[0]) for name, _, value in lines if name in _SHARES}
        return sum(sign * sizes[name] for name, sign in _SHARES.items()) << 10
    return None
