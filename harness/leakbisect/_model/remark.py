"""What a probe or a search has to say, as facts. `_report/wording` has the sentence for each kind."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

VERBATIM = "verbatim"


@dataclass(frozen=True)
class Remark:
    kind: str
    facts: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """Plain JSON values. Their names are stored in evidence, as the kind is, so neither may change."""
    cause: "Remark | None" = None

    @property
    def error(self) -> str:
        """The message of the workload or the installer that is behind it, if any is."""
        return str(self.facts.get("error") or (self.cause.error if self.cause else ""))

    def scrubbed(self, scrub: Callable[[str], str]) -> "Remark":
        def clean(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(clean, value))
            return scrub(value) if isinstance(value, str) else value

        facts = {name: clean(value) for name, value in self.facts.items()}
        return Remark(self.kind, facts, self.cause and self.cause.scrubbed(scrub))


def remark(kind: str, /, cause: Remark | None = None, **facts: Any) -> Remark:
    return Remark(kind, facts, cause)


def verbatim(text: str) -> Remark:
    """Text to show as it is, such as a sentence that an earlier release stored."""
    return Remark(VERBATIM, {"text": text})
