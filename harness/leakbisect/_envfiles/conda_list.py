"""What `conda list` and `micromamba list` print: the table, --export, --explicit, --canonical and --json."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from . import conda_specs, packages
from .conda_specs import CondaPackage
from .listing import Draft
from .place import Place

# Titles, the table's header, and the rule below it, which is drawn with characters that few encodings have.
_NO_PACKAGE = re.compile(
    r"|#.*|@EXPLICIT|List of packages in environment.*|Name\s+Version\s+Build\s+Channel|[^ -=A-z]+|-+"
)
_ROWS = [
    re.compile(
        pattern.format(name=r"(?P<name>\w[\w.-]*)", version=r"(?P<version>[\w.+!]+)", build=r"(?P<build>[\w.+<>]+)")
    )
    for pattern in (
        r"{name}\s+{version}\s+{build}(\s+(?P<channel>\S+))?",
        r"(?P<channel>\S+)::{name}-{version}-{build}",
        r"{name}={version}={build}(?P<channel>)",  # An export does not record channels.
    )
]


def read(path: Path, text: str) -> Draft:
    draft = Draft()
    rows = _json_rows(path, text) if text.lstrip().startswith(("[", "{")) else _rows(path, text)
    conda_specs.add_all(draft, [package for place in rows if (package := _read_row(draft, place))])
    if re.search(r"(?m)^\s*\w+://", text):
        draft.notes.append(Place(path).note("an explicit list omits what pip installed. Plain `conda list` has both."))
    return draft


def _rows(path: Path, text: str) -> Iterator[Place]:
    for number, line in enumerate(text.split("\n"), 1):
        if re.match(r"\s*(Package|Name)\s+Version\s+Build\s+Size", line):
            raise Place(path, number, line).error("this is the table that `pixi list` prints. Pass pixi.lock.")
        if not _NO_PACKAGE.fullmatch(row := re.sub(r"\s#.*", "", line).strip()):
            yield Place(path, number, row)


def _json_rows(path: Path, text: str) -> list[Place]:
    try:
        listed = json.loads(text)
        return [
            Place(path, None, "{name} {version} {build_string} {channel}".format(**record).strip())
            for record in (listed["packages"] if isinstance(listed, dict) else listed)
        ]
    except (ValueError, KeyError, TypeError):
        raise Place(path).error("is not all that `conda list --json` prints. Run that again.") from None


def _read_row(draft: Draft, place: Place) -> CondaPackage | None:
    """Returns conda's packages, and adds pip's to the draft."""
    if re.match(r"\w+://\S+$", place.text) and "::" not in place.text:
        return conda_specs.from_url(place, place.text)
    row = next(filter(None, (pattern.fullmatch(place.text) for pattern in _ROWS)), None)
    if not row:
        return conda_specs.parse(place, place.text, from_conda_forge=False)
    name, version, build, channel = row["name"], row["version"], row["build"], row["channel"] or ""
    if build in ("pypi_0", "<pip>"):
        packages.add_pin(draft, place, name, version)
    elif build == "dev_0":
        draft.notes.append(place.note("left out: it is installed from a folder that the list does not name."))
    else:
        spec = f"{name}={version}={build}"
        return conda_specs.parse(place, spec, from_conda_forge=conda_specs.is_conda_forge(channel))
    return None
