"""An axis is ordered, labelled points, and the job at each. A new thing to search is one more subclass."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date

from .._errors import InputError
from .._measure.job import Job
from .._model.remark import Remark


@dataclass(frozen=True)
class Point:
    label: str
    is_testable: bool = True
    series: object = None
    """Shared with its neighbours of one kind, as x.y is by releases. The first of each series is tried first."""
    released: date | None = None
    yanked: bool = False
    is_spare: bool = False
    """Its neighbours stand for it, unless an edge lies between them."""


class Axis(ABC):
    name: str
    """What varies along it, as the differences between two environments name it: a package or a variable."""
    points: Sequence[Point]
    """The oldest first."""

    @abstractmethod
    def job(self, label: str) -> Job:
        """The job at a testable point, with a label to show. Its depth and repeat are the contrast's to choose."""

    def comparable_jobs(self, clean: str, leaking: str) -> tuple[Job, Job]:
        """Jobs for two points that differ in as little else as they can."""
        return self.job(clean), self.job(leaking)

    def position(self, label: str) -> int:
        """Of a point that the user named."""
        labels = [point.label for point in self.points]
        if label not in labels:
            raise InputError(f"{self.name} has no {label!r} to measure. Choose from {labels[0]} to {labels[-1]}.")
        return labels.index(label)

    def excluding(self, labels: Collection[str]) -> str:
        """A specifier that keeps these points out, where there is such a thing."""
        return ""

    def remarks(self) -> tuple[Remark, ...]:
        """On the axis itself, whatever is measured along it."""
        return ()
