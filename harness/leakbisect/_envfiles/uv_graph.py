"""Which of a project's extras and groups lead to each package of a uv.lock."""

from collections import defaultdict
from typing import Any

from .markers import with_any_of, with_extras

LockEntry = dict[str, Any]


def key(entry: LockEntry) -> tuple[str, str, str]:
    return entry["name"], entry.get("version", ""), str(entry.get("source", ""))


def selections(lock: dict[str, Any]) -> dict[tuple[str, str, str], str]:
    """In words, for each package that one of them adds."""
    by_name = defaultdict(list)
    for entry in lock["package"]:
        by_name[entry["name"]].append(entry)
    manifest = lock.get("manifest", {})
    members = [e for e in lock["package"] if e["name"] in manifest.get("members", ()) or "." in e["source"].values()]

    def reached(edges: list[LockEntry], selector: str) -> set[tuple[str, str, str]]:
        seen, pending = set(), list(edges)
        while pending:
            edge = pending.pop()
            if not _is_open(edge.get("marker", ""), selector):
                continue
            for entry in by_name[edge["name"]]:
                if any(field in edge and edge[field] != entry.get(field) for field in ("version", "source")):
                    continue
                for extra in ("", *edge.get("extra", ())):
                    if (key(entry), extra) not in seen:
                        seen.add((key(entry), extra))
                        optional = entry.get("optional-dependencies", {})
                        pending += optional.get(extra, ()) if extra else entry.get("dependencies", ())
        return {found for found, _ in seen}

    own = [edge for member in members for edge in member.get("dependencies", ())]
    needed = reached(own, "")
    found = defaultdict(list)
    for member in members:
        name = member["name"]
        for kind, table in (("extra", "optional-dependencies"), ("group", "dev-dependencies")):
            for choice, edges in member.get(table, {}).items():
                # The project's own dependencies may fork on a choice that conflicts, which markers name like this.
                selector = f"{kind}-{len(name)}-{name}-{choice}"
                forked = reached(own, selector) - needed if lock.get("conflicts") else set()
                for package in reached(edges, selector) | forked:
                    found[package].append(f"{kind} {choice}")
    for group, needs in manifest.get("dependency-groups", {}).items():  # of a workspace whose root is no project
        edges = [{"name": need["name"], "extra": need.get("extras", ())} for need in needs]
        for package in reached(edges, ""):
            found[package].append(f"group {group}")
    return {package: with_any_of(choices) for package, choices in found.items()}


def _is_open(marker: str, selector: str) -> bool:
    """Whether an edge may apply when only that extra or group is chosen."""
    return "extra" not in marker or with_extras(marker, [selector]) is not False
