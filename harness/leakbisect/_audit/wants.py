"""Which versions of each package an environment has, or would accept."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import unquote

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from .._envfiles import Listing
from .._model.contents import PYTHON

# Where conda calls a project something else than the Python package index does.
_CONDA_NAMES = {"msgpack-python": "msgpack", "pytorch": "torch", "mujoco-python": "mujoco", "numpy-base": "numpy"}
_PYTHONS = [Version(f"3.{minor}.{micro}") for minor in range(6, 20) for micro in (0, 99)]


@dataclass(frozen=True)
class Want:
    package: str
    specifier: SpecifierSet
    condition: str = ""
    """A marker that holds for only some of the Pythons that the environment allows."""
    is_constraint: bool = False
    """It limits the package's version, should something else need the package."""

    @property
    def pin(self) -> Version | None:
        for clause in self.specifier:
            if clause.operator in ("==", "==="):
                with contextlib.suppress(InvalidVersion):
                    return Version(clause.version)
        return None


def _python(listing: Listing) -> SpecifierSet | None:
    if listing.python is None:
        return None
    if re.fullmatch(r"\d+\.\d+(\.\d+)?", listing.python):
        return SpecifierSet(f"=={listing.python}" + ".*" * (listing.python.count(".") == 1))
    return SpecifierSet(listing.python)


def _outcomes(marker: Marker | None, python: SpecifierSet | None) -> set[bool]:
    if marker is None:
        return {True}
    pin = Want(PYTHON, python).pin if python else None
    versions = [pin] if pin else list(python.filter(_PYTHONS)) if python else []
    return {
        marker.evaluate({"python_version": f"{v.major}.{v.minor}", "python_full_version": str(v)})
        for v in versions or _PYTHONS
    }


def _from_wheel_name(location: str) -> Want | None:
    try:
        name, version, *_ = parse_wheel_filename(unquote(re.split(r"[#?]", location)[0].rpartition("/")[2]))
    except ValueError:
        return None
    return Want(name, SpecifierSet(f"=={version}"))


def _from_conda(spec: str) -> Want:
    name, version, *_ = *spec.split(), ""
    # conda reads numpy=1.16.0 as 1.16.0.*, which is how its exports pin.
    version = re.sub(r"^(\d+\.\d+\.\d+)\.\*$", r"\1", version)
    try:
        specifier = SpecifierSet(re.sub(r"(^|,)(?=\d)", r"\1==", version))
    except InvalidSpecifier:  # `*`, or alternatives: nothing that can be relied on
        specifier = SpecifierSet()
    return Want(_CONDA_NAMES.get(name, canonicalize_name(name)), specifier)


def _lines(listing: Listing) -> Iterator[Want]:
    python = _python(listing)
    for texts, is_constraint in ((listing.requirements, False), (listing.constraints, True)):
        for requirement in map(Requirement, texts):
            outcomes = _outcomes(requirement.marker, python)
            if True in outcomes:
                wheel = _from_wheel_name(requirement.url or "")
                condition = str(requirement.marker) if False in outcomes else ""
                specifier = (wheel or requirement).specifier
                yield Want(canonicalize_name(requirement.name), specifier, condition, is_constraint)
    for package in listing.local:
        if wheel := _from_wheel_name(package.path.name):
            yield wheel
        elif package.name:
            yield Want(canonicalize_name(package.name), SpecifierSet())
    # pip installs over what conda did.
    from_pip = {canonicalize_name(Requirement(text).name) for text in listing.requirements} if listing.conda else ()
    yield from (want for want in map(_from_conda, listing.conda) if want.package not in from_pip)
    if python is not None:
        yield Want(PYTHON, python)


def wants(listing: Listing) -> list[Want]:
    """One for each package and condition, with every line that applies to it taken together."""
    by_package: dict[str, list[Want]] = {}
    for line in _lines(listing):
        by_package.setdefault(line.package, []).append(line)
    merged = []
    for package, lines in by_package.items():
        for condition in dict.fromkeys(line.condition for line in lines if line.condition) or [""]:
            applying = [line for line in lines if line.condition in ("", condition)]
            specifier = SpecifierSet(",".join(filter(None, (str(line.specifier) for line in applying))))
            merged.append(Want(package, specifier, condition, all(line.is_constraint for line in applying)))
    return merged
