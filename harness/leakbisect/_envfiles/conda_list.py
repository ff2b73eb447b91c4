"""The output of `conda list --export` and `conda list --explicit`."""

from pathlib import Path

from . import conda_specs, packages
from .listing import Draft
from .place import Place


def read(path: Path, text: str) -> Draft:
    draft = Draft()
    found = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        place = Place(path, number, line)
        if not line or line.startswith("#") or line == "@EXPLICIT":
            continue
        if line.endswith("=pypi_0"):
            name, _, version = line.removesuffix("=pypi_0").partition("=")
            packages.add_pin(draft, place, name, version)
        elif "://" in line:
            found.append(conda_specs.from_url(place, line))
        else:
            # An export does not record channels.
            found.append(conda_specs.parse(place, line, from_conda_forge=False))
    conda_specs.add_all(draft, found)
    return draft
