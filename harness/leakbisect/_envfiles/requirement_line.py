"""The part of a requirements line that names a package: a requirement, a path or a URL."""

import os
import re
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from packaging.requirements import Requirement

from . import packages
from .listing import Draft, LocalPackage
from .markers import Condition
from .place import Place

_NAMED = re.compile(r"([A-Za-z0-9][\w.-]*\s*(?:\[[^]]*\])?)\s*@\s*(.+)")
_EXTRAS = re.compile(r"(.*?)(\[[^]]*\])?")
_PROJECT_FILES = ("pyproject.toml", "setup.py")


def add(draft: Draft, place: Place, text: str, base: Path, *, editable: bool = False) -> None:
    """Relative paths start at `base`."""
    name = None
    if named := _NAMED.fullmatch(text):
        name, text = named[1], named[2]
    is_url = packages.URL.match(text) or text.startswith("git+")
    # A URL may hold a semicolon, so there only one beside a space starts the marker.
    location, *rest = (part.strip() for part in re.split(r"\s;|;\s" if is_url else ";", text, maxsplit=1))
    marker: Condition = (rest and rest[0]) or True
    if is_url and not location.lower().startswith("file:"):
        _add_remote(draft, place, name, location, marker)
        if editable:
            draft.notes.append(place.note("installed from that address, but not as editable."))
    elif is_url or name or editable or _looks_like_path(location):
        _add_path(draft, place, name, location, marker, base, editable)
    else:
        _add_plain(draft, place, text)


def _looks_like_path(text: str) -> bool:
    bare = text.partition("[")[0]
    return bare.startswith((".", "~")) or "/" in bare or "\\" in bare or bare.lower().endswith(packages.ARCHIVES)


def _add_plain(draft: Draft, place: Place, text: str) -> None:
    if re.fullmatch(r"Package\s+Version.*", text):
        raise place.error("this is the table that `pip list` prints. Use `pip list --format=freeze`.")
    requirement = packages.parse_requirement(text, place)
    if str(requirement) == "pkg-resources==0.0.0":
        draft.notes.append(place.note("left out: Debian's pip lists it, but no such release exists."))
    else:
        draft.requirements.append(str(requirement))


def _split_egg(url: str) -> tuple[str, str | None]:
    address, _, fragment = url.partition("#")
    kept = [part for part in fragment.split("&") if part and not part.startswith("egg=")]
    egg = parse_qs(fragment).get("egg", [""])[0]
    # Old pip freeze appends a version to the name: egg=name-1.0.
    egg = re.sub(r"(-dev|-\d+\.[^[]*|==[^[]*)(?=\[|$)", "", egg)
    return address + ("#" + "&".join(kept) if kept else ""), egg or None


def _add_remote(draft: Draft, place: Place, name: str | None, url: str, marker: Condition) -> None:
    url, egg = _split_egg(packages.checked_url(url, place))
    name = name or egg
    if name is None and (release := packages.archive_release(url)):
        name = release[0]
    if name is None and not url.lower().startswith("http"):
        # The installer checks the name against the built package, so a wrong guess cannot pass.
        name = urlsplit(url).path.partition("@")[0].rstrip("/").rpartition("/")[2].removesuffix(".git")
        draft.notes.append(place.note(f"taken to be the package {name}. If it is not, write `NAME @ URL`."))
    if not name:
        raise place.error("the address does not tell the package's name. Write `NAME @ URL`.")
    packages.add_url(draft, place, name, url, marker)


def _add_path(
    draft: Draft, place: Place, name: str | None, location: str, marker: Condition, base: Path, editable: bool
) -> None:
    is_url = location.lower().startswith("file:")
    if is_url:
        subdirectory = parse_qs(location.partition("#")[2]).get("subdirectory", [""])[0]
        location, egg = _split_egg(location)
        name, location = name or egg, packages.file_url_path(location)
        if subdirectory and not location.endswith(packages.ARCHIVES):
            location += f"/{subdirectory}"
    parts = _EXTRAS.fullmatch(location)
    assert parts
    location = parts[1].strip("\"'").replace("\\", "/")
    path = _locate(location, base)
    release = packages.archive_release(location)
    name = name or (release[0] if release else None)
    named = packages.parse_requirement(name, place) if name else None
    if named and is_url and not editable and not packages.exists(path) and packages.built_by_conda(location):
        _add_conda_built(draft, place, named, release, marker)
        return
    extras = packages.parse_requirement(f"x{parts[2] or ''}", place).extras | (named.extras if named else set())
    package = LocalPackage(path, editable, named.name if named else None, tuple(sorted(extras)))
    packages.add_local(draft, place, package, marker)


def _locate(location: str, base: Path) -> Path:
    """Look beside the file, then where pip would: `-e .` in requirements/dev.txt means the current folder."""
    candidates = [folder / os.path.expanduser(location) for folder in (base, Path.cwd())]
    for path in candidates:
        if os.path.isfile(path) or any(packages.exists(path / name) for name in _PROJECT_FILES):
            return path
    return candidates[0]


def _add_conda_built(
    draft: Draft, place: Place, named: Requirement, release: tuple[str, str] | None, marker: Condition
) -> None:
    """In a conda environment, pip freeze names the folder on the machine that built the package."""
    if release:
        packages.add_pin(draft, place, str(named), release[1], marker)
        outcome = f"{release[1]} is taken from the index"
    else:
        _add_plain(draft, place, str(named) if marker is True else f"{named} ; {marker}")
        outcome = "its version is unknown and left open. `pip list --format=freeze` records versions"
    draft.notes.append(place.note(f"this is conda's build folder, so {outcome}."))
