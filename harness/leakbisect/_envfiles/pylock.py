"""pylock.toml (PEP 751)."""

from pathlib import Path

from packaging.markers import Marker
from packaging.pylock import Package, Pylock, PylockValidationError

from . import packages
from .listing import Draft, LocalPackage
from .markers import Condition, selected_by, settle_selectors
from .place import LockPlaces, Place
from .text import parse_toml


def read(path: Path, text: str) -> Draft:
    try:
        lock = Pylock.from_dict(parse_toml(text, path))
    except PylockValidationError as error:
        raise Place(path).error(f"is not a valid pylock.toml: {error}. Generate it again.") from None
    draft = Draft(python=str(lock.requires_python or "") or None)
    places = LockPlaces(path, text)
    groups = frozenset(lock.default_groups or ())

    def by_default(comparison: str) -> bool:
        return Marker(comparison).evaluate({"extra": "", "extras": frozenset(), "dependency_groups": groups})

    base = path.absolute().parent
    for package in lock.packages:
        place = places[package.name]
        marker: Condition = True
        if package.marker:
            marker = settle_selectors(str(package.marker), by_default)
            widest = settle_selectors(str(package.marker), lambda _: True)
            if widest != marker:
                draft.add_alternative(selected_by(str(package.marker)), _add, place, package, widest, base)
        if marker is False:
            draft.install_notes.append(place.note("left out: only an extra or a group that is not a default needs it."))
            continue
        with draft.going_past_obstacles():
            _add(draft, place, package, marker, base)
        if package.index:
            packages.add_index(draft, place, package.index, base, package.name, marker)
    return draft


def _add(draft: Draft, place: Place, package: Package, marker: Condition, base: Path) -> None:
    name = package.name
    if directory := package.directory:
        folder = base / directory.path / (directory.subdirectory or "")
        packages.add_local(draft, place, LocalPackage(folder, bool(directory.editable), name), marker)
    elif vcs := package.vcs:
        url = vcs.url or (base / (vcs.path or "")).as_uri()
        url = packages.direct_url(url, vcs.type, vcs.commit_id, vcs.subdirectory)
        packages.add_url(draft, place, name, url, marker)
    elif archive := package.archive:
        if archive.url and not archive.url.startswith("file:"):
            url = packages.direct_url(archive.url, None, None, archive.subdirectory)
            packages.add_url(draft, place, name, url, marker)
        else:
            file = base / (archive.path or packages.file_url_path(archive.url or ""))
            packages.add_local(draft, place, LocalPackage(file, False, name), marker)
    else:
        files = [file for file in (*(package.wheels or ()), package.sdist) if file]
        # The version is optional, but every file's name holds it.
        release = packages.archive_release(files[0].name or files[0].path or files[0].url or "")
        packages.add_pin(draft, place, name, package.version or (release and release[1]), marker)
        for folder in [(base / file.path).parent for file in files if file.path]:
            draft.index_options.append(("find-links", str(folder.resolve())))
