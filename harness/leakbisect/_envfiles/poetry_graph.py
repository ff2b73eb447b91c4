"""Work out each package's marker in a lock from Poetry 1, which records markers only on dependencies."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from .markers import Condition, all_of, any_of, negate, settle_selectors

TomlTable = dict[str, Any]
# The markers that must all hold along one chain of dependencies.
Route = frozenset[Condition]
_CLAUSE = re.compile(r"([<>=!~^]*)\s*v?(\d[^\s,]*)")


def specifiers(constraint: str) -> list[SpecifierSet]:
    """The alternatives of a constraint in Poetry's syntax, such as "~2.7 || ^3.6"."""
    parts = re.split(r"\|\|?", constraint)
    if any(_CLAUSE.sub("", part).strip(" ,") not in ("", "*") for part in parts):
        raise ValueError(f"{constraint!r} is not a version constraint")
    return [SpecifierSet(",".join(_clause(*clause) for clause in _CLAUSE.findall(part))) for part in parts]


def _clause(operator: str, version: str) -> str:
    if operator not in ("^", "~"):
        return f"{'==' if operator in ('', '=') else operator}{version}"
    release = Version(version).release
    last = len(release) - 1
    fixed = min(1, last) if operator == "~" else next((i for i, part in enumerate(release) if part), last)
    return f">={version},<{'.'.join(map(str, (*release[:fixed], release[fixed] + 1)))}"


def derive_markers(entries: list[TomlTable], project: TomlTable) -> list[Condition]:
    """One condition per entry. `project` is the pyproject.toml beside the lock, or empty."""
    by_name = defaultdict(list)
    for index, entry in enumerate(entries):
        by_name[canonicalize_name(entry["name"])].append(index)

    def edges(dependencies: TomlTable) -> Iterator[tuple[int, Condition]]:
        for name, value in dependencies.items():
            candidates = by_name.get(canonicalize_name(name), [])
            for need in value if isinstance(value, list) else [value]:
                need = {"version": need} if isinstance(need, str) else need
                for index in candidates:
                    if len(candidates) == 1 or _allows(need.get("version", "*"), entries[index]["version"]):
                        yield index, need_marker(need)

    graph = [list(edges(entry.get("dependencies", {}))) for entry in entries]
    starts = [edge for table in _direct_dependencies(project) for edge in edges(table)]
    # What nothing depends on is a direct dependency, even when pyproject.toml is missing or has moved on.
    needed = {index for targets in (*graph, starts) for index, _ in targets}
    starts += [(index, True) for index in range(len(entries)) if index not in needed]
    routes: list[set[Route]] = [set() for _ in entries]
    _spread(graph, starts, routes)
    for index in range(len(entries)):
        if not routes[index]:  # Part of a cycle that nothing else leads to.
            _spread(graph, [(index, True)], routes)

    markers = [any_of(sorted((all_of(sorted(route, key=str)) for route in found), key=str)) for found in routes]
    for indexes in by_name.values():
        if len(indexes) > 1:
            _prefer_newest(sorted(indexes, key=lambda i: Version(entries[i]["version"])), entries, markers)
    return markers


def _spread(
    graph: list[list[tuple[int, Condition]]], starts: list[tuple[int, Condition]], routes: list[set[Route]]
) -> None:
    queue = deque((index, frozenset({marker})) for index, marker in starts)
    while queue:
        index, route = queue.popleft()
        route -= {True}
        # A route that only adds conditions to a known one says nothing new. This also ends cycles.
        if not any(known <= route for known in routes[index]):
            routes[index] = {known for known in routes[index] if not route < known} | {route}
            queue.extend((target, route | {marker}) for target, marker in graph[index])


def _prefer_newest(oldest_first: list[int], entries: list[TomlTable], markers: list[Condition]) -> None:
    """A loose constraint admits several locked versions. Poetry takes the newest that applies."""
    newer: list[Condition] = []
    for index in reversed(oldest_first):
        applies = all_of([markers[index], _python_marker(entries[index].get("python-versions", "*"))])
        markers[index] = all_of([applies, *map(negate, newer)])
        newer.append(applies)


def _allows(constraint: str, version: str) -> bool:
    return any(specifier.contains(version, prereleases=True) for specifier in specifiers(constraint))


def _python_marker(constraint: str) -> Condition:
    def variable(version: str) -> str:
        return "python_version" if version.count(".") < 2 else "python_full_version"

    return any_of(
        all_of(f'{variable(part.version)} {part.operator} "{part.version}"' for part in sorted(parts, key=str))
        for parts in specifiers(constraint)
    )


def need_marker(need: TomlTable) -> Condition:
    return all_of(
        [
            # Poetry locks the dependencies of an extra only when something asks for that extra.
            settle_selectors(need["markers"], lambda _: True) if need.get("markers") else True,
            _python_marker(need.get("python", "*")),
            f'sys_platform == "{need["platform"]}"' if "platform" in need else True,
        ]
    )


def _direct_dependencies(project: TomlTable) -> Iterator[TomlTable]:
    poetry = project.get("tool", {}).get("poetry", {})
    yield poetry.get("dependencies", {})
    yield poetry.get("dev-dependencies", {})
    for group in poetry.get("group", {}).values():
        yield group.get("dependencies", {})
    for need in map(Requirement, project.get("project", {}).get("dependencies", ())):
        yield {need.name: {"version": str(need.specifier), "markers": str(need.marker or "")}}
