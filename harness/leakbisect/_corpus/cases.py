"""envs.yaml: the schema of the corpus's cases, and a reader whose errors name the line.

Every scalar is read as text, so `python: 3.10` stays 3.10. The functions in an `Annotated` type convert that text, or
raise a ValueError that says how to write it.
"""

import difflib
import functools
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import msgspec
import yaml
from packaging.requirements import InvalidRequirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from .._envs.files.markers import Requirement
from .._errors import InputError
from .._model.meters import MEMORY, resources
from .._model.verdict import Cause, Kind
from .._parsing import first_deep_line, read_text, refusing_depth
from .._units import parse_size
from . import corpus_path

FORMAT = 1

_MAX_FILE_SIZE = 1 << 20
_MAX_DEPTH = 32
_MAX_VALUES = 200_000
_KeyPath = tuple[str | int, ...]
_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def _flag(text: str) -> bool:
    if text.lower() in ("true", "yes", "on", "t", "y", "1"):
        return True
    if text.lower() in ("false", "no", "off", "f", "n", "0"):
        return False
    raise ValueError(f"{text!r} is not valid; write true or false")


def _date(text: str) -> date:
    if re.fullmatch(r"\d{9,10}", text):  # a Unix time
        text = datetime.fromtimestamp(int(text), UTC).isoformat()
    try:
        return msgspec.convert(re.sub(r"[Tt _]00:00(:00(\.0+)?)?([Zz]|[-+]\d\d:?\d\d)?$", "", text), date)
    except msgspec.ValidationError:
        raise ValueError(f"not a date; write it like 2024-03-01 (found {text!r})") from None


def _number(kind: type, is_valid: Callable[[float], bool], wanted: str) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            number: float = kind(re.sub(r"\.0+$", "", text) or text)
        except ValueError:
            number = math.nan
        if not is_valid(number):
            raise ValueError(f"{text!r} is not valid; write {wanted}")
        return number

    return parse


def _whole_number(least: int) -> Callable[[str], float]:
    return _number(int, lambda number: number >= least, f"a whole number from {least} up")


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
    try:
        Version(text)
    except InvalidVersion:
        raise ValueError(f"{text!r} is not a version; write it like 1.21.6") from None
    return text


def _matching(pattern: str, advice: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text!r} is not valid; {advice}")
        return text

    return check


def _resource(name: str) -> str:
    if name not in (names := sorted(resources())):
        raise ValueError(f"{name!r} is not a resource; write one of {', '.join(names)}")
    return name


Name = Annotated[
    str, _matching(r"[A-Za-z0-9]([\w.+-]*[A-Za-z0-9])?", "use letters and digits, with dots or hyphens between")
]
PackageName = Annotated[Name, canonicalize_name]
VersionText = Annotated[str, _version]
ResourceName = Annotated[str, _resource]
Flag = Annotated[bool, _flag]
Seconds = Annotated[float, _number(float, lambda seconds: 0 < seconds < math.inf, "a number of seconds above 0")]
Rate = Annotated[float, _number(float, lambda rate: rate >= 0, "a number from 0 up")]


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """What a case sets for all its environments, and what each may set for itself."""

    python: Annotated[str, _matching(r"3\.([6-9]|\d\d)(\.\d+)?", "give 3.6 or later, like 3.7")] | None = None
    as_of: Annotated[date, _date] | None = None
    requirements: tuple[Annotated[str, _requirement], ...] = ()
    without: tuple[PackageName, ...] = ()
    conda: tuple[Annotated[str, _matching(r"\w[^:]*", "write it like mesalib 24.*")], ...] = ()
    pip: VersionText | None = None
    from_source: Flag = False
    variables: dict[Annotated[str, _matching(r"[A-Za-z_]\w*", "it must name a variable")], str] = {}
    args: tuple[str, ...] | None = None
    budget: Seconds | None = None
    horizon: Annotated[int, _whole_number(0)] | None = None
    timeout: Seconds | None = None
    max_memory: Annotated[int, parse_size] | None = None


class Expectation(msgspec.Struct, frozen=True, kw_only=True):
    verdicts: tuple[Kind, ...] = ()
    max_rate: Rate | None = None
    min_rate: Rate | None = None
    resource: ResourceName | None = None
    process: str | None = None
    cause: Cause | None = None
    reason: str | None = None


class NamedEnvironment(Settings, frozen=True, kw_only=True):
    expect: Expectation


class ExpectedWindow(msgspec.Struct, frozen=True, kw_only=True):
    last_clean: VersionText | None = None
    first_bad: VersionText
    last_bad: VersionText
    first_fixed: VersionText | None = None
    resource: ResourceName = MEMORY


class Bisect(Settings, frozen=True, kw_only=True):
    package: PackageName
    range: Annotated[str, _range] = ""
    all: Flag = False
    peak: Flag = False
    wheels_only: Flag = False
    newer: Flag = True
    expect: tuple[ExpectedWindow, ...] | None = None


class SystemNeed(msgspec.Struct, frozen=True, kw_only=True):
    command: str | None = None
    library: str | None = None
    install: str


class Case(Settings, frozen=True, kw_only=True):
    title: str = ""
    report: str = ""
    found_here: Flag = False
    script: str | None = None
    incident: Annotated[int, _whole_number(1)] | None = None
    stand_in: str | None = None
    finding: str | None = None
    library: PackageName | None = None
    cause: str | None = None
    fix: str | None = None
    advice: str | None = None
    topic: Literal["rl", "ml"] | None = None
    slow: Flag = False
    needs_isolation: Flag = False
    system: tuple[SystemNeed, ...] = ()
    bisect: Bisect | None = None
    environments: dict[Name, NamedEnvironment] = {}


class _CorpusFile(msgspec.Struct, frozen=True, kw_only=True):
    format: Annotated[int, _whole_number(0)] = FORMAT
    cases: dict[Name, Case]


# Loading


def nearest(word: str, choices: list[str]) -> str:
    """A sentence that suggests the closest choice, or "" if none is close."""
    matches = difflib.get_close_matches(word.lower(), choices, n=1)
    return f" Did you mean {matches[0]}?" if matches else ""


def default_script(name: str) -> str:
    return f"cases/{name.replace('-', '_')}.py"


@dataclass(frozen=True)
class Corpus:
    path: Path
    cases: dict[str, Case]

    def script(self, name: str) -> Path:
        return self.path.parent / (self.cases[name].script or default_script(name))


def load_corpus(path: Path | None = None) -> Corpus:
    path = path or corpus_path()
    document, lines = _read_yaml(path)
    if not isinstance(document, dict):
        raise InputError(f"{path} is not a corpus: it must have `format: 1` and `cases:` at its top.")
    stated = document.get("format", "1")
    if isinstance(stated, str) and stated.isdecimal() and float(stated) > FORMAT:
        raise InputError(f"{path} has format {stated}, and this leakbisect reads up to {FORMAT}. Upgrade leakbisect.")
    with refusing_depth(path):
        corpus = Corpus(path, _Converter(path, lines).convert(document, _CorpusFile).cases)
    for name, case in corpus.cases.items():
        where = f"{path}, line {lines.get(('cases', name), 1)}: the case {name}"
        if not corpus.script(name).is_file():
            raise InputError(f"{where} has no script at {corpus.script(name)}. Add it, or set `script:`.")
        if not case.environments and not case.bisect:
            raise InputError(f"{where} has nothing to run. Add `environments:` or `bisect:`.")
        for label, environment in case.environments.items():
            if not environment.expect.verdicts and environment.expect.max_rate is None:
                raise InputError(f"{where} expects nothing of {label}. Give `expect:` a verdict or a max_rate.")
    return corpus


_fields = functools.cache(msgspec.structs.fields)


@dataclass(frozen=True)
class _Converter:
    """Converts plain YAML to the schema's types. Unlike `msgspec.convert`, it names the line of a mistake."""

    path: Path
    lines: dict[_KeyPath, int]

    def _error(self, keys: _KeyPath, problem: str) -> InputError:
        known = next((keys[:length] for length in range(len(keys), 0, -1) if keys[:length] in self.lines), ())
        return InputError(f"{self.path}, line {self.lines.get(known, 1)}: {problem}")

    def convert(self, value: Any, kind: Any, keys: _KeyPath = ()) -> Any:
        try:
            return self._convert(value, kind, keys)
        except ValueError as error:
            raise self._error(keys, f"{_dotted(keys)}: {error}. Mend that value.") from None

    def _convert(self, value: Any, kind: Any, keys: _KeyPath) -> Any:
        origin, arguments = get_origin(kind), get_args(kind)
        if type(None) in arguments:
            return self._convert(value, arguments[0], keys)
        if origin is tuple:
            if not isinstance(value, list):
                return () if value == "" else (self._convert(value, arguments[0], keys),)
            return tuple(self.convert(item, arguments[0], (*keys, index)) for index, item in enumerate(value))
        if kind is Expectation and not isinstance(value, dict):
            return Expectation(verdicts=self._convert(value, tuple[Kind, ...], keys))
        if origin is dict or (isinstance(kind, type) and issubclass(kind, msgspec.Struct)):
            if not isinstance(value, dict):
                raise ValueError("keys are expected here; write each like `key: value`")
            if origin is not dict:
                return self._struct(value, kind, keys)
            return {
                self.convert(key, arguments[0], (*keys, key)): self.convert(item, arguments[1], (*keys, key))
                for key, item in value.items()
            }
        if not isinstance(value, str):
            raise ValueError("one value is expected here; quote text that holds brackets or a colon")
        if origin is Literal and value not in arguments:
            raise ValueError(f"{value!r} is not valid; write one of {', '.join(arguments)}")
        for parse in arguments[1:] if origin is Annotated else ():
            value = parse(value)
        return value

    def _struct(self, given: dict[str, Any], kind: Any, keys: _KeyPath) -> Any:
        types = {field.name: field.type for field in _fields(kind)}
        # A misspelt key also makes the right one missing, and the misspelling is the cause.
        for key in given:
            if key not in types:
                advice = nearest(key, sorted(types)) or f" Use {', '.join(sorted(types))}."
                raise self._error((*keys, key), f"unknown key {key!r}.{advice}")
        for field in _fields(kind):
            if field.required and field.name not in given:
                raise self._error(keys, f"{_dotted(keys) or 'the file'} lacks the key {field.name!r}. Add it.")
        return kind(**{key: self.convert(value, types[key], (*keys, key)) for key, value in given.items()})


def _dotted(keys: _KeyPath) -> str:
    return ".".join(word for word in keys if isinstance(word, str))


# YAML to plain lists, dicts and strings, with the line of every key


class _YamlReader:
    """Converts YAML nodes, resolving merge keys and limiting how far aliases expand."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines: dict[_KeyPath, int] = {}
        self.values = 0

    def refuse(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.path}, line {line + 1}: {problem}")

    def convert(self, node: yaml.Node, keys: _KeyPath) -> Any:
        self.values += 1
        line = node.start_mark.line
        if self.values > _MAX_VALUES or len(keys) > _MAX_DEPTH:
            raise self.refuse(line, f"aliases expand past {_MAX_VALUES:,} values or {_MAX_DEPTH} levels. Use fewer.")
        self.lines.setdefault(keys, line + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self.convert(item, (*keys, index)) for index, item in enumerate(node.value)]
        if not isinstance(node, yaml.MappingNode):
            return None if not node.style and node.value in ("", "~", "null") else node.value  # type: ignore[attr-defined]
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self.refuse(key.start_mark.line, "a key must be a word. Quote text that holds braces.")
            if key.value in own:
                first = self.lines[(*keys, key.value)]
                raise self.refuse(key.start_mark.line, f"{key.value!r} is already on line {first}. Remove one.")
            if key.value != "<<":
                self.lines[(*keys, key.value)] = key.start_mark.line + 1
                own[key.value] = self.convert(value, (*keys, key.value))
                continue
            for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                if not isinstance(source, yaml.MappingNode):
                    raise self.refuse(key.start_mark.line, "`<<` takes a mapping, such as `<<: *name`.")
                merged = self.convert(source, (*keys, "<<")) | merged
        # A key with no value is as good as absent, except where it names an entry.
        names_entries = keys[-1:] in (("cases",), ("environments",))
        return {k: {} if v is None else v for k, v in (merged | own).items() if v is not None or names_entries}


def _read_yaml(path: Path) -> tuple[Any, dict[_KeyPath, int]]:
    text = read_text(path).replace("\xa0", " ")
    if len(text) > _MAX_FILE_SIZE:
        raise InputError(f"{path} is over {_MAX_FILE_SIZE >> 20} MiB. Check that it is the corpus file, or split it.")
    reader = _YamlReader(path)
    if deep := first_deep_line(text, _MAX_DEPTH):
        raise reader.refuse(deep - 1, f"nested over {_MAX_DEPTH} deep. Check the brackets.")
    try:
        node = yaml.compose(text, _Loader)
    except yaml.MarkedYAMLError as error:
        advice = "Check the indentation (spaces, no tabs), and quote values that start with > or hold a colon."
        line = error.problem_mark.line if error.problem_mark else 0
        shown = "".join(text.split("\n")[line : line + 1])[:40]
        raise reader.refuse(line, f"{error.problem}, in {shown!r}. {advice}") from error
    except yaml.YAMLError as error:
        raise InputError(f"{path} holds a control character. Save it as plain UTF-8 text.") from error
    return (reader.convert(node, ()) if node else None), reader.lines
