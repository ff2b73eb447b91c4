"""The user's own repository, which is only ever read."""

import functools
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from .. import _cache
from .._errors import BuildError, InputError
from .._model.results import is_results_folder
from .git import git, git_names

_TOOL_FOLDERS = frozenset(("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox"))
_SIGNS_OF_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")
# A larger untracked file is data, which is not worth a copy in our clone.
_LARGEST_UNTRACKED = 16 << 20
_UNSHALLOW = "This is a shallow clone: get the rest with `git fetch --unshallow`."


def is_environment(folder: Path) -> bool:
    return any(os.path.exists(folder / name) for name in _SIGNS_OF_AN_ENVIRONMENT)


@functools.lru_cache(1024)
def _is_made_by_a_tool(folder: Path) -> bool:
    is_ours = folder == _cache.root() or is_results_folder(folder)
    return is_ours or folder.name in _TOOL_FOLDERS or folder.suffix == ".egg-info" or is_environment(folder)


class WorkTree:
    def __init__(self, folder: Path) -> None:
        """`folder` is anywhere in it."""
        if not folder.is_dir():
            raise InputError(f"there is no folder {folder}. Give your repository's path, such as `.`, or a package.")
        if not shutil.which("git"):
            raise InputError("searching commits needs git, which is not on the PATH. Install it.")
        try:
            self.top = Path(git(folder, "rev-parse", "--show-toplevel")).resolve()
        except BuildError as error:
            if "not a git repository" not in str(error):
                raise InputError(f"git cannot use {folder}: {error.output}") from error
            raise InputError(
                f"{folder.resolve()} is not in a git repository. Give the path of your project's clone, or a "
                "package's name to search its releases."
            ) from error
        self._shallow = self.top / git(self.top, "rev-parse", "--git-path", "shallow")
        if not (head := self._commit("HEAD")):
            raise InputError("the repository has no commits yet, so there is no history to search.")
        self.head = head
        _is_made_by_a_tool.cache_clear()

    @property
    def cut_off(self) -> list[str]:
        """The oldest commits of a shallow clone."""
        return self._shallow.read_text().split() if self._shallow.is_file() else []

    @property
    def is_partial(self) -> bool:
        """Whether it was cloned with a filter, and git would download old files into it on demand."""
        settings = git(self.top, "config", "--list", "--name-only").split()
        if not any(name.endswith((".promisor", ".partialclone")) for name in settings):
            return False
        return "\n?" in git(self.top, "rev-list", "--objects", "--missing=print", "--all")

    def _commit(self, ref: str) -> str | None:
        try:
            found = git(self.top, "rev-parse", "--verify", "--quiet", "--end-of-options", ref)
            return git(self.top, "rev-parse", "--verify", "--quiet", f"{found}^{{commit}}") if found.isalnum() else None
        except BuildError:
            return None

    def resolve(self, ref: str, flag: str) -> str:
        if commit := self._commit(ref):
            return commit
        advice = _UNSHALLOW if self.cut_off else "Give a hash, a tag or a branch that `git log` knows."
        raise InputError(f"{flag} {ref} names no commit of this repository. {advice}")

    def check_order(self, good: tuple[str, str], bad: tuple[str, str]) -> None:
        """Each is a ref as the user wrote it, and its commit."""
        try:
            fork = git(self.top, "merge-base", good[1], bad[1])
        except BuildError:
            fork = ""
        if fork == good[1]:
            return
        if fork == bad[1]:
            advice = "It is the newer of the two: swap --good and --bad."
        elif fork:
            advice = f"Their branches part at {fork[:12]}: try that as --good, or leave --good out."
        else:
            advice = _UNSHALLOW if self.cut_off else "They share no history: give another, or leave --good out."
        raise InputError(f"--good {good[0]} is not an ancestor of {bad[0]}. {advice}")

    def _is_by_a_tool(self, name: str) -> bool:
        path = Path(name)
        return any(_is_made_by_a_tool(self.top / folder) for folder in (path, *path.parents[:-1]))

    def changes(self) -> Iterator[str]:
        """What differs from the last commit: edited, staged, deleted and untracked files, and submodules."""
        words = ("--porcelain", "--untracked-files=all", "--no-renames", "--ignore-submodules=none")
        for entry in git_names(self.top, "status", *words):
            name = entry[3:]
            # A folder stands for another repository that was cloned in here.
            is_aside = entry.startswith("??") and (
                name.endswith("/") or self._is_by_a_tool(name) or self._is_large(name)
            )
            if not is_aside:
                yield name

    def _is_large(self, name: str) -> bool:
        return os.path.isfile(self.top / name) and os.path.getsize(self.top / name) > _LARGEST_UNTRACKED

    def is_submodule(self, name: str) -> bool:
        return os.path.exists(self.top / name / ".git") and not os.path.islink(self.top / name)

    def files(self, prefix: str = "") -> Iterator[str]:
        """All that git does not ignore, those of submodules too."""
        for words in (("--cached",), ("--others", "--exclude-standard")):
            for name in (prefix + name for name in git_names(self.top / prefix, "ls-files", *words)):
                if name.endswith("/") or ("--others" in words and self._is_by_a_tool(name)):
                    continue
                if self.is_submodule(name):
                    yield from self.files(f"{name}/")
                elif os.path.isfile(self.top / name) or os.path.islink(self.top / name):
                    yield name

    def outside_history(self) -> list[str]:
        """Ignored files and folders, and untracked files that are not Python. Environments and caches are left out."""
        words = ("--porcelain", "--ignored=matching", "--untracked-files=all", "--no-renames")
        entries = git_names(self.top, "status", *words)
        names = (e[3:] for e in entries if e.startswith("!!") or (e.startswith("??") and not e.endswith(".py")))
        return [name.rstrip("/") for name in names if not self._is_by_a_tool(name)]

    def submodule_clones(self, path: str) -> list[Path]:
        """Where a submodule's commits may be on this machine. git keeps them even after it is removed."""
        kept = _git_folder(self.top) / "modules" / path
        present = [_git_folder(self.top / path)] if self.is_submodule(path) else []
        return present + [kept] * (kept / "HEAD").is_file()


def _git_folder(work_tree: Path) -> Path:
    return work_tree / git(work_tree, "rev-parse", "--git-common-dir")
