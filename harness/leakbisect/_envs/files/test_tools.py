"""The packages that a project says its tests need: in extras, dependency groups, requirements files or tox.ini.

Only names are taken. The pins were made for one release and one Python, and tests are run on many.
"""

import configparser
import contextlib
import re
from collections.abc import Iterator
from email.parser import HeaderParser
from pathlib import Path

from packaging.requirements import InvalidRequirement
from packaging.utils import canonicalize_name

from ..._errors import InputError
from ..._parsing import read_text
from .detect import read_listing
from .markers import Requirement

_FOR_TESTS = re.compile(r"(?<![a-z])test", re.IGNORECASE)
_REQUIREMENT_FILES = ("*requirements*.txt", "*/*requirements*.txt", "requirements/*.txt", "requirements/*.in")
_WELL_KNOWN = {
    **{
        name: name for name in ("hypothesis", "mock", "numpy", "pandas", "psutil", "pytz", "scipy", "setuptools", "six")
    },
    **{"attr": "attrs", "dateutil": "python-dateutil", "pil": "pillow", "sklearn": "scikit-learn", "yaml": "pyyaml"},
}
"""Packages by their modules. Many tests import these without a word."""


def _metadata(project: Path) -> Iterator[tuple[str, str]]:
    """A source archive's own metadata, which has the extras whatever its build system is."""
    for text in HeaderParser().parsestr(read_text(project / "PKG-INFO")).get_all("Requires-Dist", []):
        extra = re.search(r"""extra\s*==\s*["']([^"']+)""", text)
        yield extra[1] if extra else "", text


def _egg_info(project: Path) -> Iterator[tuple[str, str]]:
    """Until 2023, setuptools left the requirements out of that, and wrote them here."""
    for folder in (*project.glob("*.egg-info"), *project.glob("*/*.egg-info")):
        extra = ""
        for line in read_text(folder / "requires.txt").splitlines():
            if line.startswith("["):
                extra = line.strip("[]").partition(":")[0]
            else:
                yield extra, line


def _pyproject(project: Path) -> Iterator[tuple[str, str]]:
    listing = read_listing(project / "pyproject.toml", to_install=False)
    alternatives = dict(listing.alternatives)
    at_run_time = alternatives.pop("without groups", listing).requirements
    for purpose, each in (("dev", listing), *alternatives.items()):
        yield from ((purpose * (text not in at_run_time), text) for text in each.requirements)


def _tox(project: Path) -> Iterator[tuple[str, str]]:
    settings = configparser.RawConfigParser(strict=False)
    settings.read_string(read_text(project / "tox.ini"))
    return (("tox", line) for line in settings.get("testenv", "deps", fallback="").splitlines())


def _requirements_file(project: Path, path: Path) -> Iterator[tuple[str, str]]:
    return ((str(path.relative_to(project)), text) for text in read_listing(path, to_install=False).requirements)


class Declarations:
    """What the files of a project's folder declare. One that is missing or cannot be read declares nothing."""

    def __init__(self, project: Path) -> None:
        self._purposes: dict[str, set[str]] = {}
        files = sorted({path for pattern in _REQUIREMENT_FILES for path in project.glob(pattern)})
        readers = [
            _metadata,
            _egg_info,
            _pyproject,
            _tox,
            *(lambda _, path=path: _requirements_file(project, path) for path in files),
        ]
        for read in readers:
            with contextlib.suppress(InputError, configparser.Error):
                for purpose, text in read(project):
                    with contextlib.suppress(InvalidRequirement):
                        self._purposes.setdefault(canonicalize_name(Requirement(text).name), set()).add(purpose)

    @property
    def dependencies(self) -> set[str]:
        """What the package itself requires."""
        return {name for name, purposes in self._purposes.items() if "" in purposes}

    @property
    def plugins(self) -> list[str]:
        """The plugins of pytest that the tests need. No error would name one that is missing."""
        named = (name for name, purposes in self._purposes.items() if any(map(_FOR_TESTS.search, purposes)))
        return sorted(name for name in named if name.startswith("pytest-"))

    def providing(self, module: str) -> str | None:
        """The declared or well-known package that has a module. Any other name could be a stranger's."""
        name = canonicalize_name(module.partition(".")[0])
        declared = (each for each in (name, f"py{name}", f"python-{name}") if each in self._purposes)
        return _WELL_KNOWN.get(name) or next(declared, None)
