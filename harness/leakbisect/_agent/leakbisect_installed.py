"""Makes a project's tests import the installed release of its package, and not the source that lies beside them.

Tests that are inside the package, as in `h5py/tests`, still come from the source, so that all releases get the same.
"""

import os
import sys
from importlib.machinery import PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_TEST_NAMES = ("test", "tests", "conftest")


class _Finder:
    def __init__(self, modules: "list[str]", project: str) -> None:
        self._modules, self._project = modules, project

    def _is_source(self, entry: str) -> bool:
        path = os.path.abspath(entry) + os.sep
        return path.startswith(self._project + os.sep) and "-packages/" not in path

    def find_spec(self, name: str, *_: object) -> "Any":
        parts = name.split(".")
        if parts[0] not in self._modules:
            return None
        if len(parts) == 1:
            return PathFinder.find_spec(name, [entry for entry in sys.path if not self._is_source(entry)])
        # What lies below a folder of tests is found through that folder.
        if [part for part in parts[1:] if part in _TEST_NAMES or part.startswith("test_")] == parts[-1:]:
            folders = [os.path.join(entry, *parts[:-1]) for entry in sys.path if self._is_source(entry)]
            return PathFinder.find_spec(name, folders)
        return None


def prefer(modules: "list[str]") -> None:
    """The first process sets the project's folder, since a child may start in another."""
    project = os.environ.setdefault("_LEAKBISECT_PROJECT", os.getcwd())
    sys.meta_path.insert(0, _Finder(modules, project))


def go_first() -> None:
    """pytest puts a finder of its own in front, which would take a conftest from the installed package."""
    sys.meta_path.sort(key=lambda finder: not isinstance(finder, _Finder))
