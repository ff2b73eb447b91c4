"""Keeps a workload's writes out of the user's folders. Used by the warden; standard library only."""

import os

from . import namespaces

COPY_LIMIT = 1 << 30
_NOT_INPUTS = {".git", ".hg", ".nox", ".tox", "__pycache__", "node_modules"}


class TooLargeToCopy(Exception):
    pass


def _is_below(path: str, folders: list[str]) -> bool:
    return any(os.path.commonpath([path, folder]) == folder for folder in folders)


def overlay(folders: list[str], writable: list[str], scratch: str) -> list[str]:
    """Cover `folders` and /tmp with throw-away layers. Returns the folders that could not be covered."""
    handles = {path: os.open(path, os.O_PATH) for path in [scratch, *writable]}
    covered: list[str] = []
    for number, folder in enumerate(sorted({*folders, os.path.realpath("/tmp")})):
        if _is_below(folder, covered) or namespaces.has_mounts_below(folder):
            continue
        os.mkdir(store := f"{scratch}/layer{number}")
        try:
            namespaces.overlay(folder, store)
        except OSError:
            continue
        covered.append(folder)
        for path, handle in handles.items():
            if _is_below(path, [folder]):
                namespaces.bind(handle, path)
    return [folder for folder in folders if not _is_below(folder, covered)]


def copy(folders: list[str], leave_out: list[str], scratch: str) -> dict[str, str]:
    """Copy `folders` into the scratch folder, keeping their relative places. Returns old path to new."""
    if not folders:
        return {}
    import shutil

    copied = 0

    def ignored(parent: str, names: list[str]) -> list[str]:
        paths = {name: os.path.join(parent, name) for name in names}
        return [
            name
            for name, path in paths.items()
            if name in _NOT_INPUTS
            or path in (scratch, *leave_out)
            or os.path.exists(f"{path}/pyvenv.cfg")
            or not (os.path.isfile(path) or os.path.isdir(path))
            or not os.access(path, os.R_OK)
        ]

    def copy_file(source: str, target: str) -> None:
        nonlocal copied
        copied += os.path.getsize(source) + 4096
        if copied > COPY_LIMIT:
            raise TooLargeToCopy(folder)
        shutil.copy2(source, target)

    done: list[str] = []
    for folder in sorted(folders):
        if not _is_below(folder, done):
            target = f"{scratch}/copy{folder}"
            shutil.copytree(folder, target, symlinks=True, ignore=ignored, copy_function=copy_file)
            done.append(folder)
    return {folder: f"{scratch}/copy{folder}" for folder in done}


def relocate(path: str, copies: dict[str, str]) -> str:
    for folder, target in copies.items():
        if os.path.isabs(path) and _is_below(path, [folder]):
            return os.path.normpath(os.path.join(target, os.path.relpath(path, folder)))
    return path
