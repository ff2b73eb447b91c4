"""The command that settles whether a buffer that only looks bounded is so."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain

from .._model.probe import Probe
from .._units import MIB
from .wording.causes import rounded_up

# Room for the program itself, and for the gaps between the buffer's items.
_MEMORY_MARGIN = 1.5


def _flags(probe: Probe) -> dict[str, str]:
    reason, ceiling = probe.verdict.reason, probe.verdict.ceiling or 0
    if not reason or reason.kind != "apparent buffers":
        return {}
    flags = {f"--{name}": str(rounded_up(reason.facts[name])) for name in ("horizon", "budget")}
    needed = _MEMORY_MARGIN * ceiling + (probe.verdict.peak or 0)
    return flags | ({"--max-memory": f"{math.ceil(needed / MIB / 1024)}G"} if needed > probe.limits.max_memory else {})


def _without(flags: Sequence[str], words: Sequence[str]) -> Iterator[str]:
    rest = iter(words)
    for word in rest:
        if word in flags:
            next(rest, None)
        elif word.partition("=")[0] not in flags:
            yield word


def settling_command(command: Sequence[str], probe: Probe, env: str | None = None) -> list[str] | None:
    """The user's own, with the flags that see the buffer full. `env` picks one of a case's environments."""
    if "run" not in command[1:2] or not (flags := _flags(probe)):
        return None
    flags |= {"--env": env} if env else {}
    end = command.index("--") if "--" in command else len(command)
    return [*_without(list(flags), command[:end]), *chain(*flags.items()), *command[end:]]
