"""Points a workload's arguments and variables at the scratch folder's view of the user's files.

Used by the supervisor; standard library only.
"""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

KERNELS_FOLDERS = ("/dev", "/proc", "/sys")
# They say where the programs under test are, which are only read.
_FIXED_VARIABLES = ("PATH", "PYTHONHOME", "PYTHONUSERBASE", "VIRTUAL_ENV", "CONDA_PREFIX", "TMPDIR")
_BEFORE_A_PATH = r"""(?:^|(?<=[\s=:,;'"<>(\[{@])|(?<=://)|(?<=:///))"""
_AFTER_A_NAME = r"""(?![^/\s:;,'"\]}])"""


def is_below(path: str, folders: "Iterable[str]") -> bool:
    return any((path + "/").startswith(folder.rstrip("/") + "/") for folder in folders)


def nearest_says(path: str, folders: dict[str, bool]) -> bool:
    """What the innermost of the folders that hold `path` maps to. False if there is none."""
    return folders.get(max((folder for folder in folders if is_below(path, [folder])), key=len, default=""), False)


class Relocation:
    """The file at PATH is seen at `root` + PATH. `moves` says which folders are to be used there.

    What is installed in the folders `programs` is started where it is.
    """

    def __init__(self, root: str, moves: dict[str, bool], programs: list[str]) -> None:
        self.root, self._moves, self._programs = root, moves, programs
        self._named = dict(moves)
        # A container may start in the root folder, and not every word with a slash is then a path.
        if self._named.pop("/", False):
            self._named = {f"/{name}": f"/{name}" not in KERNELS_FOLDERS for name in os.listdir("/")} | self._named

    def word(self, word: str) -> str:
        """A path may stand anywhere in it: after `=`, in a list, in an address or in a shell's command."""
        if not any(self._named.values()):
            return word
        import re

        def moved(found: re.Match[str]) -> str:
            program = re.split(r"[\s:;'\"]", word[found.start() :])[0]
            is_installed = os.path.dirname(program) in self._programs and os.path.isfile(program)
            return self.root + found[0] if self._named[found[0]] and not is_installed else found[0]

        folders = "|".join(map(re.escape, sorted(self._named, key=len, reverse=True)))
        return re.sub(f"{_BEFORE_A_PATH}(?:{folders}){_AFTER_A_NAME}", moved, word)

    def folder(self, path: str) -> str:
        return self.root + path if nearest_says(path, self._moves) else path

    def variables(self, variables: dict[str, str]) -> dict[str, str]:
        return {
            name: value if name in _FIXED_VARIABLES or name.startswith(("LD_", "_LEAKBISECT")) else self.word(value)
            for name, value in variables.items()
        }
