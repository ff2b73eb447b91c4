"""The dependencies, groups and extras under [tool.poetry]."""

from collections.abc import Iterator
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from . import packages, poetry_graph
from .listing import Draft
from .markers import Condition, all_of, with_extras
from .place import Place
from .project import Project, named

Need = dict[str, Any]
_SOURCES = {"git", "url", "path", "file"}


def add_tables(draft: Draft, project: Project, choices: list[str]) -> None:
    """`choices` are the extras and groups in use."""
    poetry = project.tool("poetry")
    extras = named("extra", choices)
    asked = {canonicalize_name(name) for extra in extras for name in project.strings(poetry.get("extras", {}), extra)}
    for name, need in _needs(poetry.get("dependencies", {})):
        if name == "python":
            draft.python = draft.python or str(_specifiers(project.place(name), need)[-1]) or None
        # Beside the standard list, this table only says where those packages come from.
        elif not project.standard.get("dependencies") and (
            not need.get("optional") or canonicalize_name(name) in asked
        ):
            _add(draft, project, name, need, extras)
    groups = named("group", choices)
    for name in groups:  # which grows by the groups that they include
        group = poetry.get("group", {}).get(name, {})
        groups += [included for included in project.strings(group, "include-groups") if included not in groups]
        for table in (group.get("dependencies", {}), poetry.get("dev-dependencies", {}) if name == "dev" else {}):
            for package, need in _needs(table):
                _add(draft, project, package, need, extras)
    for source in poetry.get("source", ()):
        if source.get("priority") != "explicit":
            _add_index(draft, project, source)


def add_if_sourced(draft: Draft, project: Project, place: Place, requirement: Requirement, extras: list[str]) -> bool:
    """Add a standard requirement that Poetry's table takes from a folder or an address, or return False."""
    poetry = project.tool("poetry")
    needs = [
        need for name, need in _needs(poetry.get("dependencies", {})) if canonicalize_name(name) == requirement.name
    ]
    for need in needs:
        _add_named_index(draft, project, requirement.name, need, _marker(place, need, extras))
    sourced = [need for need in needs if need.keys() & _SOURCES]
    for need in sourced:
        marker = all_of([str(requirement.marker or "") or True, _marker(place, need, extras)])
        project.add(draft, place, requirement, need, marker)
    return bool(sourced)


def _needs(table: dict[str, Any]) -> Iterator[tuple[str, Need]]:
    for name, value in table.items():
        for need in value if isinstance(value, list) else [value]:
            yield name, need if isinstance(need, dict) else {"version": need}


def _specifiers(place: Place, need: Need) -> list[SpecifierSet]:
    try:
        return poetry_graph.specifiers(need.get("version", "*"))
    except (ValueError, TypeError):
        raise place.error('has no valid version constraint. Write it like "^1.2", with the quotation marks.') from None


def _marker(place: Place, need: Need, extras: list[str]) -> Condition:
    try:
        stated = with_extras(need["markers"], extras) if need.get("markers") else True
        return all_of([stated, poetry_graph.need_marker({**need, "markers": ""})])
    except ValueError:
        raise place.error("its `markers` or `python` is not valid. Correct it.") from None


def _add(draft: Draft, project: Project, name: str, need: Need, extras: list[str]) -> None:
    place = project.place(name)
    marker = _marker(place, need, extras)
    if marker is False:
        return
    requirement = packages.parse_requirement(f"{name}[{','.join(project.strings(need, 'extras'))}]", place)
    # A specifier cannot say "or". The last alternative is the newest, and any of them will do to install.
    *older, requirement.specifier = _specifiers(place, need)
    project.add(draft, place, requirement, need, marker)
    for specifier in older:
        draft.add_alternative("", project.add, place, Requirement(f"{requirement.name}{specifier}"), need, marker)
    _add_named_index(draft, project, name, need, marker)


def _add_named_index(draft: Draft, project: Project, package: str, need: Need, marker: Condition) -> None:
    for source in project.tool("poetry").get("source", ()):
        if source["name"].lower() == need.get("source", "").lower():
            _add_index(draft, project, source, package, marker)


def _add_index(
    draft: Draft, project: Project, source: dict[str, Any], package: str | None = None, marker: Condition = True
) -> None:
    if url := source.get("url"):  # The public index has none.
        packages.add_index(draft, project.place(url), url, project.base, package, marker, flat=url.endswith(".html"))
