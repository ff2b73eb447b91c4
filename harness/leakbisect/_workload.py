"""A script to measure: its form, and a fingerprint of everything that it is made of."""

import ast
import glob
import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from . import _cache
from ._errors import InputError
from ._forms import Form, form_of
from ._verdict.series import Unit

_COMPUTED_IMPORTS = re.compile(rb"import_module|__import__|runpy|spec_from_file_location|sys\.path|pkgutil")
_LARGEST_HASHED = 8 << 20
_MOST_FILES = 5000


@dataclass(frozen=True)
class Workload:
    name: str
    script: Path
    cwd: Path
    arguments: tuple[str, ...]
    form: Form
    fingerprint: str
    source: str
    neighbours: tuple[str, ...] = ()
    """The other files below its folder that it uses, by relative path."""

    @property
    def unit(self) -> Unit:
        return "second" if self.form == "script" else "step"


def load_workload(name: str, script: Path, cwd: Path, arguments: tuple[str, ...]) -> Workload:
    script, cwd = script.resolve(), cwd.resolve()
    try:
        source = script.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the script {script}: {error.strerror}. Check its path.") from error
    files = {os.path.relpath(path, script.parent): _identify(path) for path in parts_of(script, cwd, arguments)}
    text = source.decode("utf-8-sig", errors="replace")
    neighbours = tuple(sorted(path for path in files if path != script.name and not path.startswith(os.pardir)))
    form = form_of(source, _parse(source))
    return Workload(name, script, cwd, arguments, form, _cache.digest(files), text, neighbours)


def _parse(source: bytes) -> ast.Module | None:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return None  # it may be valid for the Python that will run it


def _identify(path: Path) -> str:
    try:
        facts = path.stat()
        if facts.st_size > _LARGEST_HASHED:
            return f"{facts.st_size} {facts.st_mtime_ns}"
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError:
        return "unreadable"


def _files_below(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith((".", "__pycache__", "leakbisect-results"))
            and not Path(parent, name, "pyvenv.cfg").exists()
            and Path(parent, name) != _cache.root()
        )
        yield from (Path(parent, name) for name in sorted(names))


def _named_by(word: str, folders: set[Path]) -> Iterator[Path]:
    """The files that a string may stand for: a data file, a folder, or a module."""
    if not word.strip("./") or len(word) > 255 or "\n" in word or "\0" in word:
        return
    for folder in folders:
        top_module = word.partition(".")[0]
        for path in (folder / word, folder / f"{top_module}.py", folder / top_module):
            if str(path).startswith(("/proc", "/sys", "/dev")):
                continue
            if os.path.isfile(path):
                yield path
            elif top_module and os.path.isdir(path) and not os.path.isabs(word):
                yield from islice(_files_below(path), _MOST_FILES)
        if word.isidentifier():
            yield from folder.glob(f"{word}.*so")
        elif re.fullmatch(r"[\w./-]*\*\.\w+", word) and not word.startswith("/"):
            yield from islice(
                filter(os.path.isfile, (folder / name for name in glob.iglob(word, root_dir=folder))), _MOST_FILES
            )


def _mentions(module: ast.Module) -> Iterator[str]:
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value


def parts_of(script: Path, cwd: Path, arguments: tuple[str, ...]) -> set[Path]:
    """The script, and the neighbours and data files that it, they or the arguments name."""
    folders = {script.parent, cwd}
    pending = [script, *(path for word in arguments for path in _named_by(word.rpartition("=")[2], {cwd}))]
    found: set[Path] = set()
    seen_words: set[str] = set()
    took_all = False
    while pending:
        path = pending.pop()
        if path in found:
            continue
        found.add(path)
        if path.suffix != ".py" and path != script:
            continue
        source = path.read_bytes() if os.access(path, os.R_OK) else b""
        module = _parse(source)
        if not took_all and (module is None or _COMPUTED_IMPORTS.search(source)):
            took_all = True
            pending += (p for p in islice(_files_below(script.parent), _MOST_FILES) if p.suffix == ".py")
        for word in set(_mentions(module)) - seen_words if module else ():
            seen_words.add(word)
            pending += _named_by(word, folders)
    return found
