"""What the supervisor could do to keep a workload apart."""

from dataclasses import dataclass
from typing import Self

from ..._errors import InputError
from ..._model.limits import Limits
from ..._units import format_bytes
from . import shield
from .channel import Message


@dataclass(frozen=True)
class Isolation:
    has_namespaces: bool = False

    @classmethod
    def reported(cls, message: Message, limits: Limits) -> Self:
        if folder := message.get("too_large"):
            raise InputError(
                f"{folder} is over {format_bytes(shield.COPY_LIMIT)}, too large to copy for each "
                "probe. Run from a smaller folder, or pass --in-place to let the workload write there."
            )
        if limits.needs_isolation and not limits.network and not message["namespaces"]:
            raise InputError(
                "this workload starts servers, and this machine cannot give it a network of its own "
                "(no Linux namespaces). Pass --network to run it on the machine's network anyway."
            )
        return cls(message["namespaces"])
