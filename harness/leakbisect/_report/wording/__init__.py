"""The sentence for each kind of remark. Each table maps a kind to a function of its facts, and of its cause's words."""

from collections.abc import Callable, Iterable

from ..._model.remark import VERBATIM, Remark
from . import builds, causes, commits, evidence, explanations, findings, isolation, observed, probes, targets, watching

SENTENCES: dict[str, Callable[..., str]] = {
    VERBATIM: lambda text: str(text),
    **probes.SENTENCES,
    **builds.SENTENCES,
    **isolation.SENTENCES,
    **targets.SENTENCES,
    **causes.SENTENCES,
    **commits.SENTENCES,
    **evidence.SENTENCES,
    **findings.SENTENCES,
    **explanations.SENTENCES,
    **observed.SENTENCES,
    **watching.SENTENCES,
}


def words(remark: Remark) -> str:
    facts = {**remark.facts, **({"cause": words(remark.cause)} if remark.cause else {})}
    try:
        return SENTENCES[remark.kind](**facts)
    except (LookupError, TypeError, ValueError):
        # Evidence from a later release may hold kinds and facts that are unknown here.
        return "; ".join([remark.kind, *(f"{name}: {value}" for name, value in facts.items())])


def words_or_none(remark: Remark | None) -> str | None:
    return words(remark) if remark else None


def sentences(remarks: Iterable[Remark]) -> list[str]:
    return list(map(words, remarks))
