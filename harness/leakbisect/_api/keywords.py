"""The keywords that functions share, and how a call becomes the words of a command."""

import inspect
import numbers
import os
import shlex
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from typing import Any, Literal, TypedDict, TypeVar, Union, get_args, get_origin, get_type_hints

from .._errors import InputError

Function = TypeVar("Function", bound=Callable[..., Any])
StrPath = str | os.PathLike[str]

# Any other keyword is its flag, with underscores.
_FLAGS = {"packages": "--with"}


class MeasuringKeywords(TypedDict, total=False):
    arguments: Sequence[StrPath]
    module: str | None
    command: str | Sequence[StrPath] | None
    url: str | None
    driver: StrPath | None
    python: StrPath | None
    packages: str | Sequence[str]
    requirements: StrPath | Sequence[StrPath]
    as_of: str | date | None
    env: StrPath | date | None
    build_from_source: bool
    budget: float | None
    horizon: int | None
    timeout: float | None
    max_memory: str | float | None
    jobs: int | None
    as_script: bool
    network: bool
    in_place: bool
    setenv: Mapping[str, StrPath]
    fresh: bool
    results: StrPath | None


def spelled_out(function: Function) -> Function:
    """Lists the shared keywords in its signature, for help() and notebooks, which do not look inside `Unpack`."""
    signature = inspect.signature(function)
    own = [parameter for parameter in signature.parameters.values() if parameter.kind != parameter.VAR_KEYWORD]
    shared = (
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=_default(hint), annotation=hint)
        for name, hint in get_type_hints(MeasuringKeywords).items()
    )
    vars(function)["__signature__"] = signature.replace(parameters=[*own, *shared])
    return function


def _default(hint: Any) -> object:
    unset: list[object] = [False, None, (), {}]
    return next(default for default in unset if _fits(default, hint))


def _fits(value: Any, hint: Any) -> bool:
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Literal:
        return value in parts
    if origin in (types.UnionType, Union):
        return any(_fits(value, part) for part in parts)
    if origin is Sequence:
        return isinstance(value, Sequence) and not isinstance(value, str) and all(_fits(v, parts[0]) for v in value)
    if origin is Mapping:
        return isinstance(value, Mapping) and all(isinstance(k, str) and _fits(v, parts[1]) for k, v in value.items())
    if hint in (int, float):
        return isinstance(value, numbers.Integral if hint is int else numbers.Real) and not isinstance(value, bool)
    return isinstance(value, origin or hint)


def _check(name: str, value: object, hint: Any) -> None:
    """Text would pass for a list of letters, "no" for True, and the version 1.10 for 1.1."""
    if name == "target" and callable(value):
        raise InputError("a target runs in a process of its own, so give its file. For a function, use assert_no_leak.")
    if not _fits(value, hint):
        wanted = inspect.formatannotation(hint).replace("collections.abc.", "").replace("os.PathLike[str]", "Path")
        raise InputError(f"{name}={value!r} is of the wrong kind. Give {wanted}.")


def _text(value: object) -> str:
    text = os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)
    if "\0" in text:
        raise InputError(f"{text!r} has a null character, which no name or argument can hold. Take it out.")
    return text


def _word(name: str, value: object) -> str:
    """Only a slash tells these paths from a version and a package, and `Path` drops a leading `./`."""
    text = _text(value)
    is_ambiguous = name in ("python", "spec") and os.sep not in text and text != "."
    return f"./{text}" if isinstance(value, os.PathLike) and (is_ambiguous or text.startswith("-")) else text


def _values(name: str, value: object) -> list[str]:
    if isinstance(value, Mapping):
        return [f"{_text(key)}={_text(each)}" for key, each in value.items()]
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [shlex.join(map(_text, value))] if name == "command" else [_word(name, each) for each in value]
    return [] if value is None else [_word(name, value)]


def _option(name: str, value: object) -> Iterator[str]:
    flag = _FLAGS.get(name, f"--{name.replace('_', '-')}")
    if isinstance(value, bool):
        yield from [flag] * value
        return
    for text in _values(name, value):
        yield from [f"{flag}={text}"] if text.startswith("-") else [flag, text]


def words_of(function: Callable[..., Any], /, *positional: object, **keywords: object) -> list[str]:
    """The command line for a call of `function`, which checks the values. Only their types are checked here."""
    signature = inspect.signature(function)
    words: list[str] = [function.__name__]
    for_workload: list[str] = []
    for name, value in signature.bind(*positional, **keywords).arguments.items():
        parameter = signature.parameters[name]
        for each in value if parameter.kind == parameter.VAR_POSITIONAL else [value]:
            _check(name, each, parameter.annotation)
        if name == "arguments":
            for_workload = list(map(_text, value))
        elif parameter.kind == parameter.KEYWORD_ONLY:
            words += _option(name, value)
        elif dashed := [text for text in _values(name, value) if text.startswith("-")]:
            raise InputError(f"{dashed[0]!r} is no {name}. Give options as keywords, and such a file as ./{dashed[0]}.")
        else:
            words += _values(name, value)
    return [*words, *["--"] * bool(for_workload), *for_workload]
