"""What every format is read into."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from .place import Obstacle


@dataclass(frozen=True)
class LocalPackage:
    """A project folder, wheel or source archive on this machine."""

    path: Path
    editable: bool
    name: str | None = None
    extras: tuple[str, ...] = ()


@dataclass(frozen=True)
class Listing:
    # "3.7" or "3.7.16" when the source names one interpreter, else a specifier such as ">=3.9".
    python: str | None = None
    # PEP 508 strings. Markers are kept, because the target Python is not known yet.
    requirements: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    local: tuple[LocalPackage, ...] = ()
    # Match specs for conda-forge, without python itself.
    conda: tuple[str, ...] = ()
    interpreter: Path | None = None
    index_options: tuple[tuple[str, str], ...] = ()
    notes: tuple[str, ...] = ()


@dataclass
class Draft:
    """A listing that is still being read."""

    python: str | None = None
    requirements: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    local: list[LocalPackage] = field(default_factory=list)
    conda: list[str] = field(default_factory=list)
    interpreter: Path | None = None
    index_options: list[tuple[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)
    """Lines that were left out, and without which the environment must not be built."""

    @contextmanager
    def going_past_obstacles(self) -> Iterator[None]:
        try:
            yield
        except Obstacle as obstacle:
            self.obstacles.append(str(obstacle))

    def finish(self) -> Listing:
        """Drop repeats, which files that include each other produce, and keep the order."""
        return Listing(
            python=self.python,
            requirements=tuple(dict.fromkeys(self.requirements)),
            constraints=tuple(dict.fromkeys(self.constraints)),
            local=tuple(dict.fromkeys(self.local)),
            conda=tuple(dict.fromkeys(self.conda)),
            interpreter=self.interpreter,
            index_options=tuple(dict.fromkeys(self.index_options)),
            notes=tuple(dict.fromkeys(self.notes)),
        )
