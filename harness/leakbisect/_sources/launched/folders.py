"""The folders whose writes a probe throws away."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path

from ..._workload import Workload
from .relocation import KERNELS_FOLDERS, is_below

_PROJECT_SIGNS = (".git", "pyproject.toml", "setup.py")
_MOST_LINKS = 32
_PROGRAM_FOLDERS = ("bin", "sbin")
_CODE_VARIABLES = ("PATH", "PYTHON", "LD_", "DYLD_", "SSL_", "CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "_LEAKBISECT_")
# Libraries keep their downloads there, and people link those to a larger disk.
_CACHES_AT_HOME = (".", ".cache")


def real_home() -> Path | None:
    """None for a user who has none, as in a container that was started with --user."""
    home = Path(os.path.realpath(os.path.expanduser("~")))
    return home if os.path.isdir(home) and home != home.parent else None


def own(workload: Workload) -> set[Path]:
    return {workload.cwd, workload.folder}


def projects(workload: Workload) -> set[Path]:
    found = (
        next((above for above in folder.parents if any(os.path.exists(above / n) for n in _PROJECT_SIGNS)), folder)
        for folder in own(workload)
    )
    return set(filter(_is_for_data, found))


def _linked_from(folder: Path) -> Iterator[Path]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        links = (entry.path for entry in entries if entry.is_symlink() and os.path.isdir(entry))
        yield from (Path(os.path.realpath(link)) for link in islice(links, _MOST_LINKS))


def _holding(path: Path) -> Path:
    """The innermost folder that exists, since the workload may make the rest."""
    return next(folder for folder in (path, *path.parents) if os.path.isdir(folder))


def _is_for_data(folder: Path) -> bool:
    """A word such as /api/v1 is no path, and leads to the root."""
    return not (folder == folder.parent or folder.name in _PROGRAM_FOLDERS or is_below(str(folder), KERNELS_FOLDERS))


def named(workload: Workload, variables: Mapping[str, str]) -> dict[Path, Path]:
    """Those of its arguments and variables, such as HF_HOME: as they are spelled, and where they really are."""
    words = [word.rpartition("=")[2] for word in workload.words if os.sep in word]
    values = [
        value
        for name, value in variables.items()
        if value.startswith((os.sep, os.pardir)) and not name.startswith(_CODE_VARIABLES)
    ]
    paths = [workload.cwd / text for text in (*words, *values)]
    found = {_holding(path): _holding(Path(os.path.realpath(path))) for path in paths}
    return {spelled: real for spelled, real in found.items() if _is_for_data(real) and _is_for_data(spelled)}


def linked(workload: Workload, home: Path | None) -> set[Path]:
    linking = [*own(workload), *(home / name for name in _CACHES_AT_HOME if home)]
    return {target for folder in linking for target in _linked_from(folder) if _is_for_data(target)}
