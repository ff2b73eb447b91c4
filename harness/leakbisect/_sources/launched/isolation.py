"""What the supervisor could do to keep a workload apart."""

from dataclasses import dataclass, fields
from typing import Self

from ..._errors import InputError
from ..._model.limits import Limits
from ..._units import format_bytes
from .channel import Message
from .copies import COPY_LIMIT


@dataclass(frozen=True)
class Isolation:
    has_namespaces: bool = False
    refuses_writes: bool = False
    """Outside the folders whose writes are thrown away, and /tmp."""
    writes_to_tmp: bool = False
    """In spite of namespaces. Without them it always does."""
    is_copied: bool = False
    lacks_home: bool = False

    @classmethod
    def reported(cls, message: Message, limits: Limits) -> Self:
        if folder := message.get("too_large"):
            raise InputError(
                f"{folder} is over {format_bytes(COPY_LIMIT)}, too large to copy for each "
                "probe, and this machine offers no other way to throw writes away. Run from a smaller folder, or pass "
                "--in-place to let the workload write there."
            )
        if limits.needs_isolation and not limits.network and not message["namespaces"]:
            raise InputError(
                "this workload starts servers, and this machine cannot give it a network of its own "
                "(no Linux namespaces). Pass --network to run it on the machine's network anyway."
            )
        return cls(message["namespaces"], *(message.get(field.name, False) for field in fields(cls)[1:]))
