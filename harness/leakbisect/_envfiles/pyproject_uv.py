"""What [tool.uv] says of a project's requirements: their sources, constraints and overrides."""

from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from . import packages, uv_indexes
from .listing import Draft
from .markers import Condition, all_of, any_of, negate
from .place import Place
from .project import Project


def add(draft: Draft, project: Project, place: Place, requirement: Requirement, choices: list[str]) -> None:
    """`choices` are the extras and groups in use."""
    if any(override.name == requirement.name for override in _listed(project, "override-dependencies")):
        requirement.specifier = SpecifierSet()
    own: Condition = str(requirement.marker) if requirement.marker else True
    covered = []
    for source in _sources(project, requirement.name):
        if any(kind in source and f"{kind} {source[kind]}" not in choices for kind in ("extra", "group")):
            continue
        if source.get("workspace"):
            draft.obstacles.append(place.note("this is a member of a workspace. Run `uv lock` and pass uv.lock."))
            return
        if "index" in source:
            _add_named_index(draft, project, place, requirement.name, source)
        else:
            covered.append(source.get("marker", True))
            project.add(draft, place, requirement, source, all_of([own, covered[-1]]))
    try:
        elsewhere = negate(any_of(covered))
    except ValueError as error:
        raise place.error(f"its source's marker cannot be used ({error}). Run `uv lock` and pass uv.lock.") from None
    project.add(draft, place, requirement, {}, all_of([own, elsewhere]))


def add_settings(draft: Draft, project: Project) -> None:
    for key in ("constraint-dependencies", "override-dependencies"):
        draft.constraints += map(str, _listed(project, key))
    # The user's settings have these too, but only in the project's own folder.
    draft.index_options += uv_indexes.index_options(project.tool("uv"), project.base)


def _listed(project: Project, key: str) -> list[Requirement]:
    return [packages.parse_requirement(text, project.place(text)) for text in project.strings(project.tool("uv"), key)]


def _sources(project: Project, name: str) -> list[dict[str, Any]]:
    found = [value for key, value in project.tool("uv").get("sources", {}).items() if canonicalize_name(key) == name]
    return [source for value in found for source in (value if isinstance(value, list) else [value])]


def _add_named_index(draft: Draft, project: Project, place: Place, package: str, source: dict[str, Any]) -> None:
    try:
        draft.index_options += uv_indexes.source_options({package: source}, [(project.tool("uv"), project.base)])
    except ValueError as error:
        draft.install_errors.append(place.note(f"{error}. Run `uv lock` and pass uv.lock."))
