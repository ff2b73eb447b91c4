"""poetry.lock, from Poetry 1.0 on."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

from packaging.markers import InvalidMarker, Marker
from packaging.utils import canonicalize_name

from . import packages, poetry_graph
from .listing import Draft, LocalPackage
from .markers import Condition, any_of, selected_by, settle_selectors, with_any_of
from .place import LockPlaces, Place
from .text import parse_toml, read_text


def read(path: Path, text: str) -> Draft:
    lock = parse_toml(text, path)
    entries = lock.get("package", [])
    places = LockPlaces(path, text)
    base = path.absolute().parent
    draft = Draft()
    try:
        *older, newest = poetry_graph.specifiers(lock["metadata"].get("python-versions", "*"))
        if all("groups" in entry for entry in entries):
            markers = [_recorded_marker(entry) for entry in entries]
            alternatives = [_recorded_alternative(entry) for entry in entries]
        else:
            project = base / "pyproject.toml"
            settings = parse_toml(read_text(project), project) if project.is_file() else {}
            markers = poetry_graph.derive_markers(entries, settings)
            alternatives = _derived_alternatives(lock, markers)
    except (InvalidMarker, ValueError) as error:
        cause = " ".join(str(error).split())
        raise Place(path).error(f"holds a bad marker or version ({cause}). Run `poetry lock`.") from None

    for entry, marker, alternative in zip(entries, markers, alternatives, strict=True):
        place = places[entry["name"]]
        if alternative:
            draft.add_alternative(alternative[0], _add, place, entry, alternative[1], base)
        if marker is False or entry.get("optional"):
            draft.install_notes.append(place.note("left out: the project does not need it without extras."))
            continue
        with draft.going_past_obstacles():
            _add(draft, place, entry, marker, base)
    # A specifier cannot say "or". The last alternative is the newest, and any of them will do to install.
    draft.python = str(newest) or None
    for python in older:
        draft.add_alternative(f"on Python {python}", Draft.copy_packages, draft, str(python))
    return draft


def _group_markers(entry: dict[str, Any]) -> list[str | None]:
    """Poetry 2 records one marker, or one for each group that needs the package under a condition."""
    markers = entry.get("markers", {})
    return [markers] if isinstance(markers, str) else [markers.get(group) for group in entry["groups"]]


def _recorded_marker(entry: dict[str, Any]) -> Condition:
    return any_of(
        settle_selectors(marker, lambda part: Marker(part).evaluate({"extra": ""})) if marker else True
        for marker in _group_markers(entry)
    )


def _recorded_alternative(entry: dict[str, Any]) -> tuple[str, Condition] | None:
    """When else the package is installed, and its marker then."""
    markers = _group_markers(entry)
    widest = any_of(settle_selectors(marker, lambda _: True) if marker else True for marker in markers)
    if widest == _recorded_marker(entry) and not entry.get("optional"):
        return None
    return selected_by(" or ".join(filter(None, markers))) if any(markers) else "with an extra", widest


def _derived_alternatives(lock: dict[str, Any], markers: list[Condition]) -> list[tuple[str, Condition] | None]:
    entries = lock.get("package", [])
    versions = Counter(canonicalize_name(entry["name"]) for entry in entries)
    # Some releases write a version beside each name.
    extras = {
        extra: {canonicalize_name(re.split(r"[^\w.-]", need)[0]) for need in needs}
        for extra, needs in lock.get("extras", {}).items()
    }

    def alternative(entry: dict[str, Any], marker: Condition) -> tuple[str, Condition] | None:
        name = canonicalize_name(entry["name"])
        if entry.get("optional"):
            when = with_any_of(f"extra {extra}" for extra in extras if name in extras[extra]) or "with an extra"
            return when, marker if versions[name] == 1 else True
        # Which of several versions applies is our inference, and must not hide one of them.
        return ("wherever Poetry picks this locked version", True) if versions[name] > 1 else None

    return list(map(alternative, entries, markers))


def _add(draft: Draft, place: Place, entry: dict[str, Any], marker: Condition, base: Path) -> None:
    name, source = entry["name"], entry.get("source", {})
    kind = source.get("type", "legacy")
    if kind == "legacy":
        packages.add_pin(draft, place, name, entry["version"], marker)
        if "url" in source:
            packages.add_index(draft, place, source["url"], base, name, marker, flat=source["url"].endswith(".html"))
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
