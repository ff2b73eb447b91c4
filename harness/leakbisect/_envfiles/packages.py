"""Transition a package's name and source into a checked requirement or a local package."""

import re
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.markers import InvalidMarker, Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename

from .listing import Draft, LocalPackage
from .markers import Condition, outcomes_here
from .place import Place

ARCHIVES = (".whl", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".zip")
URL = re.compile(r"(?:(?:git|hg|svn|bzr)\+\w+|git|https?)://\S+|file:\S+", re.IGNORECASE)
_CONDA_BUILD = re.compile(r"/work(/|$)|/(conda-bld|croot|feedstock_root)/")


def parse_requirement(text: str, place: Place) -> Requirement:
    try:
        requirement = Requirement(text)
    except InvalidRequirement as error:
        cause = str(error).partition("\n")[0]
        raise place.error(f"not a requirement ({cause}). Write it like `name==1.0`.") from None
    # The grammar lets line breaks into a URL or a marker's string, where they would start a new
    # line, perhaps an option, in the file that the installer gets.
    if not str(requirement).isprintable() or re.search(r"\s-|\\$", str(requirement)):
        raise place.error("holds a control character or an option. Remove it.")
    requirement.name = canonicalize_name(requirement.name)
    return requirement


def add_pin(draft: Draft, place: Place, name: str, version: object, marker: Condition = True) -> None:
    draft.requirements.append(_marked(f"{name}=={version}", marker, place))


def add_url(draft: Draft, place: Place, name: str, url: str, marker: Condition = True) -> None:
    draft.requirements.append(_marked(f"{name} @ {checked_url(url, place)}", marker, place))


def _marked(text: str, marker: Condition, place: Place) -> str:
    return str(parse_requirement(text if marker is True else f"{text} ; {marker}", place))


def checked_url(url: str, place: Place) -> str:
    # git's short form user@host:path is not a URL, though pip freeze and Poetry write it.
    url = re.sub(r"^git\+([\w.-]+@[\w.-]+):/?", r"git+ssh://\1/", url)
    try:
        urlsplit(url)
    except ValueError:
        raise place.error("the address is malformed. Correct it.") from None
    if not URL.fullmatch(url):
        raise place.error("the address is not an http, file or version control URL. Correct it.")
    return url


def direct_url(url: str, vcs: str | None, revision: str | None, subdirectory: str | None) -> str:
    if vcs and not url.startswith(f"{vcs}+"):
        url = f"{vcs}+{url}"
    return url + (f"@{revision}" if revision else "") + (f"#subdirectory={subdirectory}" if subdirectory else "")


def file_url_path(url: str) -> str:
    return unquote(re.sub(r"(?i)^file:(//(localhost(?=/))?)?", "", url).partition("#")[0])


def archive_release(location: str) -> tuple[str, str] | None:
    """The name and version in a wheel's or source archive's file name."""
    filename = unquote(re.split(r"[#?]", location)[0]).rpartition("/")[2]
    try:
        parsed = parse_wheel_filename(filename) if filename.endswith(".whl") else parse_sdist_filename(filename)
    except ValueError:
        return None
    return parsed[0], str(parsed[1])


def built_by_conda(path: str) -> bool:
    return _CONDA_BUILD.search(path) is not None


def exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # A name that is too long, or a folder that we may not enter.
        return False


def add_local(draft: Draft, place: Place, package: LocalPackage, marker: Condition = True) -> None:
    """A local package carries no marker, so its marker is settled here."""
    try:
        outcomes = {marker} if isinstance(marker, bool) else outcomes_here(Marker(marker))
    except (InvalidMarker, ValueError, KeyError):
        raise place.error("the marker after `;` is not valid. Correct or remove it.") from None
    if True not in outcomes:
        draft.notes.append(place.note("left out, because its marker excludes this platform."))
        return
    if not exists(package.path):
        failure = place.error if package.path.name.endswith(ARCHIVES) else place.obstacle  # an archive is a release
        raise failure(f"{package.path} does not exist. Restore it, or name a released version of the package instead.")
    if False in outcomes:
        draft.notes.append(place.note("installed on every Python, whatever its marker says."))
    draft.local.append(LocalPackage(package.path.resolve(), package.editable, package.name, package.extras))


def note_index(draft: Draft, index: str, place: Place) -> None:
    draft.notes.append(place.note(f"locked from {index} but looked up in your own indexes. Add it to them."))


def note_further_indexes(draft: Draft, indexes: list[tuple[str, Place]]) -> None:
    """The index that serves most of a lock is taken to be the user's own. Name each other one once."""
    for index, _ in Counter(index for index, _ in indexes).most_common()[1:]:
        note_index(draft, index, next(place for other, place in indexes if other == index))
