"""A remark has two fields: the released one for a sentence, and one that ends in `_facts`. Only one is filled."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ..remark import VERBATIM, Remark, verbatim


@dataclass(frozen=True)
class StoredRemark:
    kind: str
    facts: dict[str, Any] = field(default_factory=dict)
    cause: "StoredRemark | None" = None

    @classmethod
    def of(cls, remark: Remark) -> "StoredRemark":
        return cls(remark.kind, dict(remark.facts), cls.of(remark.cause) if remark.cause else None)

    def load(self) -> Remark:
        return Remark(self.kind, self.facts, self.cause.load() if self.cause else None)


def text_of(remark: Remark | None) -> str | None:
    return str(remark.facts["text"]) if remark and remark.kind == VERBATIM else None


def facts_of(remark: Remark | None) -> StoredRemark | None:
    return StoredRemark.of(remark) if remark and remark.kind != VERBATIM else None


def load_remark(text: str | None, facts: StoredRemark | None) -> Remark | None:
    return facts.load() if facts else None if text is None else verbatim(text)


def texts_of(remarks: Iterable[Remark]) -> tuple[str, ...]:
    return tuple(text for text in map(text_of, remarks) if text is not None)


def all_facts_of(remarks: Iterable[Remark]) -> tuple[StoredRemark, ...]:
    return tuple(filter(None, map(facts_of, remarks)))


def load_remarks(texts: Iterable[str], facts: Iterable[StoredRemark]) -> tuple[Remark, ...]:
    return (*map(verbatim, texts), *(stored.load() for stored in facts))
