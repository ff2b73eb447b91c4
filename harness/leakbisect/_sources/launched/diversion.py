"""Which real paths stand for their place in the mirror. Used by the supervisor; standard library only.

A workload learns real paths too: from its settings, or from the `__file__` of a package that is installed as editable.
Its writes there go to the mirror, and from then on so do its reads of what it wrote. All other reads stay real, so an
environment inside the project is no slower than one outside.
"""

import os

from .relocation import KERNELS_FOLDERS, is_below, nearest_says


class Diversion:
    def __init__(self, root: str, mirrored: dict[str, bool]) -> None:
        self._root, self._mirrored, self._scratch = root, mirrored, os.path.dirname(root) + "/"
        self._changed: set[str] = set()
        self._folders_of_changed: set[str] = set()

    def note_change(self, path: str) -> None:
        """Of a path in the mirror."""
        if path.startswith(self._root + "/"):
            self._changed.add(real := os.path.normpath(path.removeprefix(self._root)))
            self._folders_of_changed.add(os.path.dirname(real))

    def _has_changed(self, path: str) -> bool:
        while path and path not in self._changed:
            path = path.rpartition("/")[0]
        return bool(path)

    def of(self, path: str, follows: bool, may_write: bool) -> str:
        """Where a call on `path` is to act."""
        is_ours = path.startswith(self._scratch)
        if not may_write and (is_ours or not self._changed):
            return path
        plain = os.path.normpath(path)
        if not is_ours and (self._has_changed(plain) or (not may_write and plain in self._folders_of_changed)):
            return self._root + path
        if not may_write or path.startswith(self._root) or is_below(plain, KERNELS_FOLDERS):
            return path
        if not is_ours and nearest_says(plain, self._mirrored):
            return self._root + path
        folder, name = os.path.split(path)
        real = os.path.realpath(path) if follows else os.path.join(os.path.realpath(folder), name)
        if real.startswith(self._scratch) or not nearest_says(real, self._mirrored):
            return path
        return self._root + (real if is_ours else path)
