"""Our clone of the user's own repository. There, their uncommitted work is one more commit."""

import contextlib
import os
import shutil
import tempfile
from dataclasses import replace
from datetime import date
from pathlib import Path

from .. import _cache
from .._errors import BuildError, InputError
from .._model.findings import WORK_TREE, Commit
from .git import git, git_names
from .repository import Repository, borrow, submodules
from .work_tree import WorkTree


class OwnRepository(Repository):
    def __init__(self, work_tree: WorkTree) -> None:
        super().__init__(str(work_tree.top))
        self.work_tree = work_tree
        self.uncommitted: str | None = None
        # A clone that was deepened is fetched anew.
        self._folder = self._folder.with_name(_cache.digest([work_tree.top, work_tree.cut_off]))

    def fetch(self, *commits: str) -> None:
        """With the tags, from which many builds take their version."""
        if self.work_tree.is_partial:
            raise InputError(
                "this is a partial clone, which lacks the files of old commits. Search in a clone that was made "
                "without --filter."
            )
        wanted = (f"+{commit}:refs/asked/{commit}" for commit in dict.fromkeys(commits))
        with _cache.locked(f"repository-{self._folder.name}"):
            try:
                self._fetch(*wanted, "+refs/tags/*:refs/tags/*")
            except BuildError as error:
                raise InputError(f"git cannot read the repository: {error} Check it with `git fsck`.") from error

    def commit_work_tree(self) -> str:
        """The last commit itself, if nothing has changed since. The same changes always give the same hash."""
        head, changed = self.work_tree.head, list(self.work_tree.changes())
        # Submodules that changed become plain files, so that their own uncommitted work is kept.
        inner = [f for name in changed if self.work_tree.is_submodule(name) for f in self.work_tree.files(f"{name}/")]
        top = self.work_tree.top
        files = [name for name in changed if os.path.isfile(top / name) or os.path.islink(top / name)]
        moment = self._git("log", "-1", "--no-show-signature", "--format=%cI", head)
        with _cache.writing_to(self._folder), tempfile.TemporaryDirectory(dir=self._folder) as scratch:
            variables = {"GIT_DIR": str(self._folder), "GIT_WORK_TREE": str(top), "GIT_INDEX_FILE": f"{scratch}/index"}
            for role in ("AUTHOR", "COMMITTER"):
                variables |= {f"GIT_{role}_NAME": "leakbisect", f"GIT_{role}_EMAIL": "", f"GIT_{role}_DATE": moment}

            def run(*words: str, names: list[str] | None = None) -> str:
                return git(top, *words, given="".join(f"{name}\0" for name in names or ()), variables=variables)

            try:
                run("read-tree", head)
                run("update-index", "--force-remove", "-z", "--stdin", names=changed)
                run("update-index", "--add", "--replace", "-z", "--stdin", names=[*files, *inner])
            except BuildError as error:
                raise InputError(f"git cannot read the work tree: {error} Mend that, or pass --bad HEAD.") from error
            if (tree := run("write-tree")) == self._git("rev-parse", f"{head}^{{tree}}"):
                return head
            self.uncommitted = run("commit-tree", "--no-gpg-sign", "-p", head, "-m", "Uncommitted changes", tree)
        return self.uncommitted

    def describe(self, commit: str) -> Commit:
        found = super().describe(commit)
        return replace(found, hash=WORK_TREE, day=date.today()) if commit == self.uncommitted else found

    def changed_files(self, old: str, new: str) -> tuple[str, ...]:
        names = super().changed_files(old, new)
        return tuple(name for name in names if not any(str(above) in names for above in Path(name).parents))

    def files(self, commit: str) -> set[str]:
        return set(git_names(self._folder, "ls-tree", "-r", "--name-only", commit))

    def edited(self, old: str | None, new: str) -> set[str]:
        """The files that any commit after `old` has changed, other than by adding or deleting them."""
        words = ("--no-show-signature", "--no-renames", "--diff-filter=M", "--format=", "--name-only")
        return set(git_names(self._folder, "log", *words, new, *([f"^{old}"] if old else [])))

    def _fill_submodules(self, folder: Path, prefix: str = "") -> None:
        """From the user's own clones of them where those will do, which takes no network and no credentials."""
        for path, commit in submodules(folder).items():
            for clone in self.work_tree.submodule_clones(prefix + path):
                with contextlib.suppress(BuildError):
                    borrow(clone, commit, folder / path)
                    self._fill_submodules(folder / path, prefix=f"{prefix}{path}/")
                    break
                shutil.rmtree(folder / path, ignore_errors=True)
            else:
                self._download_submodule(folder, path)
