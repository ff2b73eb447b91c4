"""The format of envs.yaml. Every scalar arrives as text, so `python: 3.10` stays 3.10."""

import re
from datetime import date
from typing import Annotated, Any, Literal

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from .._model.meters import MEMORY, resources
from .._model.verdict import Cause, Kind
from .._units import parse_size

FORMAT = 1


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [] if value == "" else [value]


def _requirement(text: str) -> str:
    try:
        return str(Requirement(text))
    except InvalidRequirement:
        raise ValueError(f"{text!r} is not a requirement; write it like numpy==1.21.6") from None


def _range(text: str) -> str:
    try:
        SpecifierSet(text)
    except InvalidSpecifier:
        raise ValueError(f'{text!r} is not a range; write it like ">=1.14,<1.22"') from None
    return text


def _version(text: str) -> str:
    Version(text)
    return text


def _matching(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text!r} is not valid; {advice}")
        return text

    return AfterValidator(check)


def _resource(name: str) -> str:
    if name not in (names := sorted(resource.name for resource in resources())):
        raise ValueError(f"{name!r} is not a resource; write one of {', '.join(names)}")
    return name


def _expectation(value: Any) -> Any:
    return value if isinstance(value, dict) else {"verdicts": value}


Listed = BeforeValidator(_listed)
Name = Annotated[
    str, _matching(r"[A-Za-z0-9]([\w.+-]*[A-Za-z0-9])?", "use letters and digits, with dots or hyphens between")
]
PackageName = Annotated[Name, AfterValidator(canonicalize_name)]
VersionText = Annotated[str, AfterValidator(_version)]
ResourceName = Annotated[str, AfterValidator(_resource)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Settings(_Strict):
    """What a case sets for all its environments, and what each may set for itself."""

    python: Annotated[str, _matching(r"3\.([6-9]|\d\d)(\.\d+)?", "give 3.6 or later, like 3.7")] | None = None
    as_of: date | None = None
    requirements: Annotated[tuple[Annotated[str, AfterValidator(_requirement)], ...], Listed] = ()
    without: Annotated[tuple[PackageName, ...], Listed] = ()
    conda: Annotated[tuple[Annotated[str, _matching(r"\w[^:]*", "write it like mesalib 24.*")], ...], Listed] = ()
    pip: VersionText | None = None
    from_source: bool = False
    variables: dict[Annotated[str, _matching(r"[A-Za-z_]\w*", "it must name a variable")], str] = {}
    args: Annotated[tuple[str, ...], Listed] | None = None
    budget: Seconds | None = None
    horizon: Annotated[int, Field(ge=0)] | None = None
    timeout: Seconds | None = None
    max_memory: Annotated[int, BeforeValidator(lambda size: parse_size(str(size)))] | None = None


class Expectation(_Strict):
    verdicts: Annotated[tuple[Kind, ...], Listed] = ()
    max_rate: Annotated[float, Field(ge=0)] | None = None
    min_rate: Annotated[float, Field(ge=0)] | None = None
    resource: ResourceName | None = None
    process: str | None = None
    cause: Cause | None = None
    reason: str | None = None


class NamedEnvironment(Settings):
    expect: Annotated[Expectation, BeforeValidator(_expectation)]


class ExpectedWindow(_Strict):
    last_clean: VersionText | None = None
    first_bad: VersionText
    last_bad: VersionText
    first_fixed: VersionText | None = None
    resource: ResourceName = MEMORY.name


class Bisect(Settings):
    package: PackageName
    range: Annotated[str, AfterValidator(_range)] = ""
    all: bool = False
    peak: bool = False
    wheels_only: bool = False
    newer: bool = True
    expect: Annotated[tuple[ExpectedWindow, ...], Listed] | None = None


class SystemNeed(_Strict):
    command: str | None = None
    library: str | None = None
    install: str


class Case(Settings):
    title: str = ""
    report: str = ""
    script: str | None = None
    incident: Annotated[int, Field(ge=1)] | None = None
    stand_in: str | None = None
    finding: str | None = None
    library: PackageName | None = None
    cause: str | None = None
    fix: str | None = None
    advice: str | None = None
    topic: Literal["rl", "ml"] | None = None
    slow: bool = False
    needs_isolation: bool = False
    system: Annotated[tuple[SystemNeed, ...], Listed] = ()
    bisect: Bisect | None = None
    environments: dict[Name, NamedEnvironment] = {}


class CorpusFile(_Strict):
    format: int = FORMAT
    cases: dict[Name, Case]
