"""What an environment's packages give to import."""

import json
import os
import re
from importlib import metadata
from pathlib import Path

from packaging.utils import canonicalize_name

from .inventory import site_folders
from .recipe import Environment


def by_package(environment: Environment) -> dict[str, frozenset[str]]:
    """The top-level modules of each package that pip or conda installed."""
    files: dict[str, list[str]] = {
        canonicalize_name(found.name): list(map(str, found.files or ()))
        for found in metadata.distributions(path=site_folders(environment.python.parents[1]))
        if "Name" in found.metadata
    }
    for path in environment.prefix.glob("conda-meta/*.json"):
        record = json.loads(path.read_bytes())
        files.setdefault(record["name"], [name.partition("site-packages/")[2] for name in record.get("files", ())])
    module = re.compile(r"(?!tests?\b|docs?\b|examples?\b)(\w+)(?:/__init__\.py|\.py|(?:\.[\w-]+)?\.so)")
    return {name: frozenset(m[1] for m in map(module.fullmatch, own) if m) for name, own in files.items()}


def _importable(folder: str) -> set[str]:
    try:
        return {name.partition(".")[0] for name in os.listdir(folder)} - {"", "__pycache__"}
    except OSError:
        return set()


def hidden_by(folder: Path, environment: Environment) -> dict[str, str]:
    """The packages that have a module which `folder` has too, and so would not be imported from there."""
    sites = site_folders(environment.python.parents[1])
    shared = _importable(str(folder)) & {name for site in sites for name in _importable(site)}
    own = {
        name
        for name in shared
        if os.path.isfile(folder / f"{name}.py") or os.path.isfile(folder / name / "__init__.py")
    }
    modules = by_package(environment) if own else {}
    return {package: min(own & names) for package, names in modules.items() if own & names}
