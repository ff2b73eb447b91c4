"""A parsed pyproject.toml, for the modules that read each tool's tables."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from . import packages, requirement_line
from .listing import Draft, LocalPackage
from .markers import Condition
from .place import Place


def named(kind: str, choices: list[str]) -> list[str]:
    """The extras, or the groups, among choices such as "extra gpu" and "group dev"."""
    return [choice.removeprefix(f"{kind} ") for choice in choices if choice.startswith(f"{kind} ")]


@dataclass(frozen=True)
class Project:
    path: Path
    text: str
    tables: dict[str, Any]

    @property
    def base(self) -> Path:
        return self.path.absolute().parent

    @property
    def standard(self) -> dict[str, Any]:
        return dict(self.tables.get("project", {}).items())

    def tool(self, name: str) -> dict[str, Any]:
        return dict(self.tables.get("tool", {}).get(name, {}).items())

    def place(self, word: str, text: str | None = None) -> Place:
        """The first line with that key or string, since tomllib keeps no positions."""
        found = re.search(rf"""(?m)^[ \t]*{re.escape(word)}[ \t]*=|["']{re.escape(word)}["']""", self.text)
        return Place(self.path, self.text.count("\n", 0, found.start()) + 1 if found else None, text or word)

    def strings(self, table: dict[str, Any], key: str) -> list[str]:
        value = table.get(key, [])
        if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
            raise self.place(key).error('must be a list of strings. Write it like ["numpy<2"].')
        return value

    def expand(self, text: str) -> str:
        """Hatch and PDM each have a word for the project's folder."""
        return re.sub(r"\{root:uri\}|file:///\$\{PROJECT_ROOT\}", lambda _: self.base.as_uri(), text)

    def add(
        self, draft: Draft, place: Place, requirement: Requirement, source: dict[str, Any], marker: Condition
    ) -> None:
        """Add a requirement from a `source`, which uv and Poetry write nearly alike. `marker` replaces its own."""
        extras = tuple(sorted(requirement.extras))
        name = requirement.name + (f"[{','.join(extras)}]" if extras else "")
        with draft.going_past_obstacles():
            if "git" in source or "url" in source:
                revision = source.get("rev") or source.get("tag") or source.get("branch")
                vcs = "git" if "git" in source else None
                url = packages.direct_url(source[vcs or "url"], vcs, revision, source.get("subdirectory"))
                packages.add_url(draft, place, name, url, marker)
            elif location := source.get("path") or source.get("file"):
                editable = bool(source.get("editable") or source.get("develop"))
                package = LocalPackage(self.base / location, editable, requirement.name, extras)
                packages.add_local(draft, place, package, marker)
            elif marker is not False:
                line = name + (f" @ {self.expand(requirement.url)}" if requirement.url else str(requirement.specifier))
                requirement_line.add(draft, place, line if marker is True else f"{line} ; {marker}", self.base)
