"""Brings stored evidence up to date for showing. What was measured stays; the advice and a case's prose are today's."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from .. import _cache
from .._corpus import corpus_path, known_leaks
from .._corpus.cases import Case, load_corpus
from .._corpus.indexing import advised
from .._model.evidence import Evidence
from .._model.findings import Bisection

_PROSE = ("title", "cause", "finding", "advice", "stand_in", "report", "fix", "found_here", "topic", "library")


class Today:
    def __init__(self, results: Path, unchanged: Iterable[known_leaks.IndexEntry] = ()) -> None:
        self.known = known_leaks.load(results, unchanged).bisections

    @cached_property
    def _cases(self) -> dict[str, Case]:
        return dict(load_corpus().cases) if corpus_path().exists() else {}

    def updated(self, evidence: Evidence) -> Evidence:
        about = evidence.about
        if about.is_case and (case := self._cases.get(about.name)):
            evidence = replace(evidence, about=replace(about, **{name: getattr(case, name) for name in _PROSE}))
        return advised(evidence, self.known) if isinstance(evidence, Bisection) else evidence

    def stamp(self, package: str) -> str:
        """A value that changes whenever the advice on a package may."""
        return _cache.digest([each.entry.crc32 for each in self.known if each.entry.package == package])
