"""Tell the formats apart. Content comes first, because copies get names like good.lock and old.txt."""

import re
from collections.abc import Callable
from pathlib import Path

from .._errors import InputError
from .listing import Draft, Listing
from .place import Place
from .text import read_text

_NOT_READ = {
    "pipfile": "Run `pipenv requirements > requirements.txt`",
    "pipfile.lock": "Run `pipenv requirements > requirements.txt`",
    "pdm.lock": "Run `pdm export -o requirements.txt`",
    "pixi.lock": "Find the environment's folder under .pixi/envs",
    "pyproject.toml": "Find the project's lock file or environment folder",
    "setup.cfg": "Run `pip freeze > requirements.txt`",
    "setup.py": "Run `pip freeze > requirements.txt`",
}


def read_listing(path: Path, *, to_install: bool = True) -> Listing:
    """Read a requirements file, a lock, a conda file or an environment's folder."""
    draft = _draft(path)
    if to_install and draft.obstacles:
        raise InputError(draft.obstacles[0])
    draft.notes += (f"Left out: {obstacle}" for obstacle in draft.obstacles)
    return draft.finish()


def _draft(path: Path) -> Draft:
    if path.is_dir():
        from . import folder

        return folder.read(path.absolute())
    if path.parent.name == "bin" and re.fullmatch(r"python[\d.]*", path.name):
        raise Place(path).error(f"is an interpreter. Name its environment's folder, {path.parent.parent}.")
    text = read_text(path)
    if advice := _NOT_READ.get(path.name.lower()):
        raise Place(path).error(f"this format is not read. {advice} and pass that.")
    reader = _reader(path, text)
    try:
        return reader(path, text)
    except (KeyError, TypeError, AttributeError) as error:
        if not reader.__module__.endswith("_lock"):
            raise
        # uv and Poetry publish no schema to check a lock against beforehand.
        cause = f"an entry has no {error}" if isinstance(error, KeyError) else "an entry has the wrong type"
        raise Place(path).error(f"is not a complete lock: {cause}. Generate it again.") from error


def _reader(path: Path, text: str) -> Callable[[Path, str], Draft]:
    """Import only the reader that is needed: some load a YAML or conda parser."""

    def has(pattern: str) -> bool:
        return re.search(pattern, text, re.MULTILINE) is not None

    name = path.name.lower()
    if (has(r"^[ \t]*lock-version\s*=") and not has(r"^[ \t]*\[metadata\]")) or re.match(r"pylock\..*toml$", name):
        from .pylock import read
    elif has(r"^[ \t]*content-hash\s*=") or name == "poetry.lock":
        from .poetry_lock import read
    elif has(r"^[ \t]*\[\[package\]\]") or name == "uv.lock":
        from .uv_lock import read
    elif has(r"^@EXPLICIT|^# \$ conda create --name"):
        from .conda_list import read
    elif has(r"^[ \t]*(dependencies|channels)\s*:") or name.endswith((".yml", ".yaml")):
        from .conda_yaml import read
    else:
        from .requirements import read
    return read
