"""poetry.lock, from Poetry 1.0 on."""

from pathlib import Path
from typing import Any

from packaging.markers import InvalidMarker, Marker

from . import packages, poetry_graph
from .listing import Draft, LocalPackage
from .markers import Condition, any_of, settle_selectors
from .place import LockPlaces, Place
from .text import parse_toml, read_text


def read(path: Path, text: str) -> Draft:
    lock = parse_toml(text, path)
    entries = lock.get("package", [])
    places = LockPlaces(path, text)
    base = path.absolute().parent
    draft = Draft()
    try:
        pythons = poetry_graph.specifiers(lock["metadata"].get("python-versions", "*"))
        # A specifier cannot say "or". The last alternative is the newest, and any of them will do.
        draft.python = str(pythons[-1]) or None
        if all("groups" in entry for entry in entries):
            markers = [_recorded_marker(entry) for entry in entries]
        else:
            project = base / "pyproject.toml"
            settings = parse_toml(read_text(project), project) if project.is_file() else {}
            markers = poetry_graph.derive_markers(entries, settings)
    except (InvalidMarker, ValueError) as error:
        cause = " ".join(str(error).split())
        raise Place(path).error(f"holds a bad marker or version ({cause}). Run `poetry lock`.") from None

    indexes: dict[str, Place] = {}
    for entry, marker in zip(entries, markers, strict=True):
        place = places[entry["name"]]
        if marker is False or entry.get("optional"):
            draft.notes.append(place.note("left out: the project does not need it without extras."))
            continue
        with draft.going_past_obstacles():
            _add(draft, place, entry, marker, base)
        if entry.get("source", {}).get("type") == "legacy":
            indexes.setdefault(entry["source"]["url"], place)
    for index, place in indexes.items():
        packages.note_index(draft, index, place)
    return draft


def _recorded_marker(entry: dict[str, Any]) -> Condition:
    """Poetry 2 records one marker, or one for each group that needs the package under a condition."""
    markers = entry.get("markers", {})
    by_group = [markers] if isinstance(markers, str) else [markers.get(group) for group in entry["groups"]]
    return any_of(
        settle_selectors(marker, lambda part: Marker(part).evaluate({"extra": ""})) if marker else True
        for marker in by_group
    )


def _add(draft: Draft, place: Place, entry: dict[str, Any], marker: Condition, base: Path) -> None:
    name, source = entry["name"], entry.get("source", {})
    kind = source.get("type", "legacy")
    if kind == "legacy":
        packages.add_pin(draft, place, name, entry["version"], marker)
    elif kind in ("directory", "file"):
        package = LocalPackage(base / source["url"], bool(entry.get("develop")), name)
        packages.add_local(draft, place, package, marker)
    elif kind in ("git", "url"):
        revision = source.get("resolved_reference") or source.get("reference")
        vcs = "git" if kind == "git" else None
        url = packages.direct_url(source["url"], vcs, vcs and revision, source.get("subdirectory"))
        packages.add_url(draft, place, name, url, marker)
    else:
        raise place.error(f"the source type {kind!r} is unknown. Pass the output of `poetry export` instead.")
