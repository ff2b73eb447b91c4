"""Keeps a workload's writes out of the user's folders. Used by the supervisor; standard library only."""

import os

from . import namespaces

COPY_LIMIT = 1 << 30
_NOT_INPUTS = {".git", ".hg", ".nox", ".tox", "__pycache__", "node_modules"}


class TooLargeToCopy(Exception):
    pass


def _is_below(path: str, folders: list[str]) -> bool:
    return any(os.path.commonpath([path, folder]) == folder for folder in folders)


def overlay(folders: list[str], likely: list[str], writable: list[str], scratch: str) -> list[str]:
    """Cover `folders`, `likely` and /tmp with throw-away layers, and make all else read-only.

    Returns those of `folders` that could not be covered.
    """
    temporary = os.path.realpath("/tmp")
    wanted = sorted({*folders, *likely, temporary})
    # Opened first, since each layer hides what is below it.
    handles = {path: os.open(path, os.O_PATH) for path in [*wanted, scratch, *writable]}
    coverable = [folder for folder in wanted if not namespaces.has_mounts_below(folder)]
    # Where /tmp takes no layer it must stay writable, and only a mount point can.
    namespaces.bind(handles[temporary], temporary, recursive=True)
    covered: list[str] = []
    for number, folder in enumerate(coverable):
        # An ordinary user cannot write through a layer below another user's folder, so /tmp's serves no others.
        if _is_below(folder, [above for above in covered if above != temporary]):
            continue
        os.mkdir(store := f"{scratch}/layer{number}")
        try:
            namespaces.overlay(handles[folder], folder, store)
        except OSError:
            continue
        covered.append(folder)
        if _is_below(scratch, [folder]):
            namespaces.bind(handles[scratch], scratch)
    for path in [scratch, *writable]:
        namespaces.bind(handles[path], path)
    namespaces.read_only_except([temporary, *covered, scratch, *writable, "/dev/shm", "/proc"])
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
    copies = {folder: f"{scratch}/copy{folder}" for folder in done}
    _redirect_links(copies)
    return copies


def _redirect_links(copies: dict[str, str]) -> None:
    """A link such as `latest` must lead to the copy, and one that leads outside must still get there."""
    for folder, target in copies.items():
        for parent, folders, files in os.walk(target):
            for link in filter(os.path.islink, (os.path.join(parent, name) for name in folders + files)):
                original = os.path.realpath(os.path.join(folder, os.path.relpath(link, target)))
                os.unlink(link)
                os.symlink(relocate(original, copies), link)


def relocate(path: str, copies: dict[str, str]) -> str:
    if path.startswith("-") and "=" in path:
        option, _, value = path.partition("=")
        return f"{option}={relocate(value, copies)}"
    for folder, target in copies.items():
        if os.path.isabs(path) and _is_below(path, [folder]):
            return os.path.normpath(os.path.join(target, os.path.relpath(path, folder)))
    return path
