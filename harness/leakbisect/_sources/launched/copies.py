"""The last resort, without mounts or held calls: the workload runs in a copy of its folder.

Used by the supervisor; standard library only.
"""

import os
import shutil

from .relocation import is_below

COPY_LIMIT = 1 << 30
# The rest of the project may not be needed at all, so it is worth less.
PROJECT_LIMIT = 1 << 27
_NOT_INPUTS = {".git", ".hg", ".nox", ".tox", "__pycache__", "node_modules"}


class TooLargeToCopy(Exception):
    pass


def _left_out(parent: str, names: list[str], leave_out: list[str]) -> list[str]:
    paths = {name: os.path.join(parent, name) for name in names}
    return [
        name
        for name, path in paths.items()
        if name in _NOT_INPUTS
        or path in leave_out
        or os.path.exists(f"{path}/pyvenv.cfg")
        or not (os.path.isfile(path) or os.path.isdir(path))
        or not os.access(path, os.R_OK)
    ]


def fits(folder: str, leave_out: list[str], limit: int) -> bool:
    size = 0
    for parent, folders, files in os.walk(folder):
        skipped = set(_left_out(parent, folders + files, leave_out))
        folders[:] = [name for name in folders if name not in skipped]
        size += sum(os.lstat(os.path.join(parent, name)).st_size + 4096 for name in files if name not in skipped)
        if size > limit:
            return False
    return True


def copy(folders: list[str], leave_out: list[str], root: str) -> list[str]:
    """Copy `folders` below `root`, keeping their relative places. Returns those that took a copy of their own."""
    done: list[str] = []
    for folder in sorted(folders):
        if is_below(folder, done) and os.path.isdir(root + folder):
            continue
        if not fits(folder, leave_out, COPY_LIMIT):
            raise TooLargeToCopy(folder)
        shutil.copytree(folder, root + folder, symlinks=True, ignore=lambda at, names: _left_out(at, names, leave_out))
        done.append(folder)
    # A link such as `latest` must lead to the copy, and one that leads outside must still get there.
    for parent, subfolders, files in os.walk(root):
        for link in filter(os.path.islink, (os.path.join(parent, name) for name in subfolders + files)):
            original = os.path.realpath(link.removeprefix(root))
            os.unlink(link)
            os.symlink(root + original if is_below(original, done) else original, link)
    return done
