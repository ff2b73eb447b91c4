"""A rule is a list of clauses, and the first that applies decides."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

Given = TypeVar("Given")
Decided = TypeVar("Decided")


@dataclass(frozen=True)
class Clause(Generic[Given, Decided]):
    name: str
    """Stored in evidence with the verdict that it decides."""
    test: Callable[[Given], Decided | None]
    """None where it does not apply. Its docstring gives the reason."""


@dataclass(frozen=True)
class Rule(Generic[Given, Decided]):
    clauses: list[Clause[Given, Decided]] = field(default_factory=list)

    def clause(self, name: str) -> Callable[[Callable[[Given], Decided | None]], None]:
        """Decorates the test of the next clause."""
        return lambda test: self.clauses.append(Clause(name, test))

    def apply(self, given: Given) -> tuple[str, Decided] | None:
        """The name of the first clause that applies, and what it decides."""
        for clause in self.clauses:
            if (decided := clause.test(given)) is not None:
                return clause.name, decided
        return None

    def decide(self, given: Given) -> tuple[str, Decided]:
        """For a rule whose last clause always applies."""
        decision = self.apply(given)
        assert decision
        return decision
