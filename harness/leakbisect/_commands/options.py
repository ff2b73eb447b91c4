"""What the user asked for, apart from the target."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Options:
    python: str | None = None
    requirements: tuple[str, ...] = ()
    requirement_files: tuple[Path, ...] = ()
    as_of: date | None = None
    env: str | None = None
    from_source: bool = False
    arguments: tuple[str, ...] = ()
    module: str | None = None
    command: tuple[str, ...] = ()
    url: str | None = None
    driver: Path | None = None
    as_script: bool = False
    variables: tuple[tuple[str, str], ...] = ()
    budget: float | None = None
    horizon: int | None = None
    timeout: float | None = None
    max_memory: int | None = None
    network: bool = False
    in_place: bool = False
    peak: bool | None = None
    max_rate: tuple[float, str | None] | None = None
    """Bytes per unit that are tolerated, and the unit if the user named one."""
    memory_limit: int | None = None
    """What the real job may use. Unlike `max_memory`, it has no say in a measurement."""
    jobs: int | None = None
    fresh: bool = False
    ray: str | None = None
    shell: Mapping[str, str] = field(default_factory=lambda: dict(os.environ), repr=False, compare=False)
    """The caller's variables, from before a library such as Ray has added its own."""

    def limits(self) -> dict[str, Any]:
        names = ("budget", "horizon", "timeout", "max_memory", "network", "in_place", "peak")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    @property
    def changes_the_experiment(self) -> bool:
        """Whether a case's expectations no longer apply."""
        packages = (self.python, self.requirements, self.requirement_files, self.as_of)
        return any((*packages, self.arguments, self.as_script, self.variables, self.url, self.driver))
