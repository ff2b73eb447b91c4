"""conda-lock.yml. rattler reads it too, but drops the categories, which tell what is installed by default."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import yaml

from . import conda_specs, packages
from .conda_yaml import parse_yaml
from .listing import Draft, LocalPackage
from .place import Place

_BY_DEFAULT = ("main", "dev")  # as in `conda-lock install`


def read(path: Path, text: str) -> Draft:
    lock = parse_yaml(yaml.load, text, path)
    if lock["version"] != "1":
        raise Place(path).error("has a version that is not read. Run `conda-lock render` and pass what it writes.")
    here = conda_specs.this_platform()
    parts = defaultdict(list)
    for entry in lock["package"]:
        category = entry.get("category", "main")
        parts[entry["platform"], "" if category in _BY_DEFAULT else category].append(entry)

    draft = Draft()
    _add(draft, path, parts.pop((here, ""), []))
    conda_specs.check_platform(draft, Place(path), lock["metadata"]["platforms"])
    for (platform, category), entries in parts.items():
        when = [f"with the category {category}"] * bool(category) + [f"on {platform}"] * (platform != here)
        draft.add_alternative(" ".join(when), _add, path, entries)
    if unused := [category for platform, category in parts if platform == here]:
        advice = "To have them, pass what `conda-lock render --extras NAME` writes."
        draft.install_notes.append(Place(path).note(f"categories left out: {', '.join(unused)}. {advice}"))
    return draft


def _add(draft: Draft, path: Path, entries: list[dict[str, Any]]) -> None:
    found = []
    for entry in entries:
        name, url = entry["name"], entry["url"]
        place = Place(path, None, name)
        if entry["manager"] == "conda":
            found.append(conda_specs.from_url(place, url))
        elif entry["manager"] != "pip":
            raise place.error("its manager is neither conda nor pip. Generate the lock again.")
        elif url.startswith("file:"):
            with draft.going_past_obstacles():
                packages.add_local(draft, place, LocalPackage(Path(packages.file_url_path(url)), False, name))
        else:
            packages.add_locked_file(draft, place, name, entry["version"], url)
    conda_specs.add_all(draft, found)
