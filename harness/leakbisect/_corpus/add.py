"""Adds a case to a corpus, and leaves the rest of its file as it is."""

import re
import textwrap
from pathlib import Path

import yaml

from .. import _cache
from .._envfiles import read_text
from .._errors import InputError
from .draft import CaseEntry
from .load import default_script, load_corpus
from .schema import FORMAT

_EMPTY = f"format: {FORMAT}\n\ncases:\n"


def entry_text(name: str, entry: CaseEntry) -> str:
    return yaml.safe_dump({name: entry}, sort_keys=False, default_flow_style=None, width=116, allow_unicode=True)


def _with_entry(text: str, entry: str) -> str:
    """After the last case, indented like the first."""
    cases = re.search(r"""(?m)^["']?cases["']?\s*:.*\n((?:[ #].*\n|\n)*)""", text := text.rstrip() + "\n")
    first = re.search(r"(?m)^( +)[^#\s]", cases[1]) if cases else None
    end = cases.end() if cases else len(text)
    return (
        text[:end].rstrip()
        + "\n" * (1 + bool(first))
        + textwrap.indent(entry, first[1] if first else "  ")
        + text[end:]
    )


def add_case(path: Path, name: str, entry: CaseEntry, script: bytes) -> Path:
    """Returns the script's path. Nothing is changed unless the corpus reads back with the case in it."""
    script_path, draft = path.parent / default_script(name), path.with_name(f".draft-{path.name}")
    with _cache.locked(f"corpus-{_cache.digest(path.resolve())}"):
        if path.exists() and name in load_corpus(path).cases:
            raise InputError(f"{path} has a case {name} already. Choose another with --name.")
        if script_path.exists():
            raise InputError(f"there is a script at {script_path} already. Choose another --name.")
        text = _with_entry(read_text(path) if path.exists() else _EMPTY, entry_text(name, entry))
        try:
            _cache.write_atomically(script_path, script)
            _cache.write_atomically(draft, text.encode())
            load_corpus(draft)
        except InputError as error:
            script_path.unlink()
            problem = str(error).replace(draft.name, path.name)
            raise InputError(f"the entry was not added, since it would not read back: {problem}") from error
        else:
            draft.replace(path.resolve())
        finally:
            draft.unlink(missing_ok=True)
    return script_path
