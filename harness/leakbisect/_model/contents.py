"""What an environment turned out to hold."""

from dataclasses import dataclass
from datetime import date

from .remark import Remark

PYTHON = "python"
"""The interpreter's name, wherever it counts as a package."""


@dataclass(frozen=True, order=True)
class Package:
    name: str
    version: str
    hash: str | None = None
    source: str = "index"
    """`index`, `conda`, `url` or `local`."""


@dataclass(frozen=True)
class Contents:
    """An environment without its place on the disk."""

    python: str
    python_build: str
    packages: tuple[Package, ...]
    installer: str
    as_of: date | None = None
    notes: tuple[Remark, ...] = ()

    @property
    def minor(self) -> tuple[int, int]:
        major, minor, *_ = self.python.split(".")
        return int(major), int(minor)

    @property
    def versions(self) -> dict[str, str]:
        return {package.name: package.version for package in self.packages if package.source == "index"}

    @property
    def can_change(self) -> bool:
        """Whether its code may differ next time though the versions are the same."""
        return any(package.source in ("local", "url") for package in self.packages)
