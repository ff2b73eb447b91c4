"""Finds and reads the corpus."""

import difflib
import os
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from .._errors import InputError
from . import schema
from .schema import Case
from .yaml_text import KeyPath, read_yaml

_PACKAGE = Path(__file__).parents[1]
BUNDLED = _PACKAGE / "_bundled/envs.yaml"


def nearest(word: str, choices: list[str]) -> str:
    """A sentence that suggests the likeliest choice, or nothing."""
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


def corpus_path() -> Path:
    if chosen := os.environ.get("LEAKBISECT_CORPUS"):
        path = Path(chosen).expanduser().absolute()
        return path / "envs.yaml" if path.is_dir() else path
    # An editable install has a bundled copy too, but that one goes stale.
    checkout = _PACKAGE.parents[1] / "envs.yaml"
    return checkout if _PACKAGE.parent.name == "harness" and checkout.exists() else BUNDLED


def _valid_keys(place: KeyPath) -> list[str]:
    model: type[BaseModel]
    match place:
        case ():
            model = schema.CorpusFile
        case (_, _):
            model = schema.Case
        case (_, _, "bisect"):
            model = schema.Bisect
        case (_, _, "bisect", *_):
            model = schema.ExpectedWindow
        case (_, _, "environments", _):
            model = schema.NamedEnvironment
        case (_, _, "environments", *_):
            model = schema.Expectation
        case _:
            model = schema.SystemNeed
    return sorted(model.model_fields)


def _explain(path: Path, error: ValidationError, lines: dict[KeyPath, int]) -> InputError:
    # A misspelt key also makes the right one missing, and the misspelling is the cause.
    problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    place = tuple(word for word in problem["loc"] if word != "[key]")
    known = next((place[:length] for length in range(len(place), 0, -1) if place[:length] in lines), ())
    where = f"{path}, line {lines.get(known, 1)}"
    if problem["type"] == "extra_forbidden":
        keys = _valid_keys(place[:-1])
        return InputError(
            f"{where}: unknown key {place[-1]!r}.{nearest(str(place[-1]), keys) or ' Use ' + ', '.join(keys) + '.'}"
        )
    name = ".".join(word for word in known if isinstance(word, str))
    if problem["type"] == "missing":
        return InputError(f"{where}: {name or 'the file'} lacks the key {place[-1]!r}. Add it.")
    message = problem["msg"].removeprefix("Value error, ").partition(" or instance of")[0]
    if problem["type"].startswith("date"):
        message = "not a date; write it like 2024-03-01"
    found = (
        f" (found {problem['input']!r})"
        if isinstance(problem["input"], str) and problem["type"] != "value_error"
        else ""
    )
    return InputError(f"{where}: {name}: {message}{found}. Mend that value.")


def load_corpus(path: Path | None = None) -> Corpus:
    path = path or corpus_path()
    document, lines = read_yaml(path)
    if not isinstance(document, dict):
        raise InputError(f"{path} is not a corpus: it must have `format: 1` and `cases:` at its top.")
    stated = document.get("format", "1")
    if isinstance(stated, str) and stated.isdecimal() and float(stated) > schema.FORMAT:
        raise InputError(
            f"{path} has format {stated}, and this leakbisect reads up to {schema.FORMAT}. Upgrade leakbisect."
        )
    try:
        corpus = Corpus(path, schema.CorpusFile.model_validate(document).cases)
    except ValidationError as error:
        raise _explain(path, error, lines) from None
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
