"""The files that a script is made of: its neighbours and data, as far as its source and arguments name them."""

import ast
import glob
import io
import os
import re
import tempfile
import tokenize
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

from . import _cache

CODE = (".py", ".so")
COMPUTED_IMPORTS = re.compile(rb"import_module|__import__|runpy|spec_from_file_location|sys\.path|pkgutil")
WIDER_PATH = re.compile(rb"sys\.path|addsitedir|spec_from_file_location")
_MOST_FILES = 5000
_LEVELS_ABOVE = 4


def parse(source: bytes) -> ast.Module | None:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return None  # it may be valid for the Python that will run it


def text_of(source: bytes) -> str:
    try:
        return source.decode(tokenize.detect_encoding(io.BytesIO(source).readline)[0], errors="replace")
    except (SyntaxError, LookupError):
        return source.decode("utf-8-sig", errors="replace")


def _files_below(folder: Path) -> Iterator[Path]:
    def walk() -> Iterator[Path]:
        for parent, folders, names in os.walk(folder):
            folders[:] = sorted(
                name
                for name in folders
                if not name.startswith((".", "__pycache__", "leakbisect-results"))
                and not os.path.exists(Path(parent, name, "pyvenv.cfg"))
                and Path(parent, name) != _cache.root()
            )
            yield from (Path(parent, name) for name in sorted(names))

    return islice(walk(), _MOST_FILES)


def _is_too_wide(path: Path, folder: Path) -> bool:
    """Whether it is a place where much else lives, such as /tmp or a folder above the script."""
    real = Path(os.path.realpath(path))
    return folder.is_relative_to(real) or len(real.parts) <= 2 or real == Path(tempfile.gettempdir())


def _named_by(word: str, folders: Collection[Path], absolute_folders: bool = False) -> Iterator[Path]:
    """The files that a string may stand for: a data file, a folder, or a module."""
    if not word.strip("./") or len(word) > 255 or "\n" in word or "\0" in word:
        return
    top_module = word.partition(".")[0]
    for folder in folders:
        for path in (folder / name for name in {word, *([top_module, f"{top_module}.py"] if top_module else [])}):
            if str(path).startswith(("/proc", "/sys", "/dev")):
                continue
            if os.path.isfile(path):
                yield path
            elif os.path.isdir(path) and (absolute_folders or not os.path.isabs(word)):
                yield from () if _is_too_wide(path, folder) else _files_below(path)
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
    folders, above = {script.parent, cwd}, script.parents[:-1][:_LEVELS_ABOVE]
    pending = [script, *(path for word in arguments for path in _named_by(word.rpartition("=")[2], {cwd}, True))]
    found: set[Path] = set()
    words: set[str] = set()
    looked_above: set[str] = set()
    took_all = widens_path = False
    while pending:
        path = pending.pop()
        if path in found:
            continue
        found.add(path)
        if path.suffix == ".py" or path == script:
            source = path.read_bytes() if os.access(path, os.R_OK) else b""
            module = parse(source)
            widens_path = widens_path or bool(WIDER_PATH.search(source))
            if not took_all and (module is None or COMPUTED_IMPORTS.search(source)):
                took_all = True
                pending += (p for p in _files_below(script.parent) if p.suffix == ".py")
            for word in set(_mentions(module)) - words if module else ():
                words.add(word)
                pending += _named_by(word, folders)
        if widens_path:
            # Code may then come from any folder that is named, or from one above.
            for word in words - looked_above:
                pending += (p for p in _named_by(word, above, True) if p.suffix in CODE)
            looked_above |= words
    return found
