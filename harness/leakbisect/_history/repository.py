"""A bare clone in our cache. The user's repository is only ever fetched from."""

import os
import re
import shutil
import threading
import weakref
from datetime import date
from pathlib import Path, PurePosixPath

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from .. import _cache
from .._environments import upkeep
from .._environments.commands import run_installer
from .._errors import BuildError, InputError, OutsideError
from .._model.findings import Commit
from .._privacy import scrub

_ADDRESS = re.compile(r"(https?|ssh|git|file)://[^-\s]\S*|\w[\w.-]*@\w[\w.-]*:[^-\s]\S*")
_TAG = re.compile(r"(?P<prefix>.*?)(?<![a-z\d.])[vr]?(?P<version>\d+(?:[._-]\d+)*(?:[._-]?[a-z]+\.?\d*)?)")
_NEUTRAL_PREFIXES = ("", "rel", "release", "releases", "version", "ver", "v")
_PASSED = ("GIT_SSH", "GIT_SSH_COMMAND", "GIT_ASKPASS", "GIT_CONFIG_GLOBAL")


class Repository:
    def __init__(self, location: str) -> None:
        """`location` is a URL or a folder, with `#subdirectory=` where the package is not at the top."""
        source, _, inner = location.removeprefix("git+").partition("#subdirectory=")
        self.subdirectory = PurePosixPath(inner)
        if self.subdirectory.is_absolute() or ".." in self.subdirectory.parts:
            raise InputError(f"the subdirectory {inner} is outside the repository. Give it from the top, like python.")
        folder = os.path.expanduser(source)
        if not os.path.exists(folder) and not _ADDRESS.fullmatch(source):
            raise InputError(f"there is no repository at {scrub(source)!r}. Give --repo a git URL or a clone's folder.")
        if not shutil.which("git"):
            raise InputError("--repo needs git, which is not on the PATH. Install it.")
        self._source = os.path.abspath(folder) if os.path.exists(folder) else source
        self._is_local = self._source.startswith(("/", "file:"))
        self._folder = _cache.root() / "repositories" / _cache.digest(self._source)
        # Pruning must leave the clone and its wheels alone while a search uses them.
        weakref.finalize(self, _cache.hold(upkeep.HISTORY).close)

    def update(self) -> str | None:
        """Returns a warning where it has to make do with what an earlier run fetched."""
        with _cache.locked(f"repository-{self._folder.name}"):
            with _cache.writing_to(self._folder):
                self._folder.mkdir(parents=True, exist_ok=True)
            self._git("init", "--bare", "--quiet")
            references = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
            try:
                self._git("fetch", "--quiet", "--prune", "--update-shallow", "origin", *references)
            except (BuildError, OutsideError) as error:
                cause = str(error).partition("\n")[0]
                if self._tags() and not self._is_local:
                    return f"Could not update the repository, so an earlier clone is used: {cause}"
                kind = InputError if isinstance(error, BuildError) else OutsideError
                raise kind(f"git cannot read the repository: {cause} Check --repo, and your access to it.") from error
            if self._git("rev-parse", "--is-shallow-repository") == "true":
                shutil.rmtree(self._folder)
                raise InputError("the repository is a shallow clone. Run `git fetch --unshallow --tags` in it.")
        if not self._tags():
            raise InputError("the repository has no tags to find releases by. Fetch them (`git fetch --tags`).")
        return None

    def release(self, package: str, version: str) -> str | None:
        """The commit that is tagged as a release; None without such a tag, or with two that disagree."""
        prefixes = {}
        for tag in self._tags():
            if (match := _TAG.fullmatch(tag.lower())) and _as_version(match["version"]) == Version(version):
                prefixes[tag] = canonicalize_name(match["prefix"].replace("/", "-").replace("@", "-")).strip("-")
        # A repository of several packages tags each by name, and another's tag would be the wrong commit.
        own = [tag for tag, prefix in prefixes.items() if prefix in (package, self.subdirectory.name or package)]
        tags = own or [tag for tag, prefix in prefixes.items() if prefix in _NEUTRAL_PREFIXES]
        commits = {self._git("rev-list", "-1", f"refs/tags/{tag}", "--") for tag in tags}
        return commits.pop() or None if len(commits) == 1 else None

    def describe(self, commit: str) -> Commit:
        day, _, subject = self._git("log", "-1", "--no-show-signature", "--format=%cs %s", commit).partition(" ")
        return Commit(commit, subject, date.fromisoformat(day))

    def parents(self, commit: str) -> list[str]:
        return self._git("rev-parse", f"{commit}^@").split()

    def between(self, old: str, new: str) -> list[str]:
        """The commits that `new` has and `old` lacks, parents first."""
        return self._git("rev-list", "--topo-order", "--reverse", new, f"^{old}").split()

    def branch_point(self, one: str, other: str) -> str | None:
        try:
            return self._git("merge-base", one, other)
        except BuildError:
            return None

    def first_parents(self, commit: str) -> list[str]:
        """From the commit back to the root."""
        return self._git("rev-list", "--first-parent", commit).split()

    def path(self, old: str, new: str) -> list[str]:
        """A chain of parents and children from an ancestor to a commit, by first parents where it can."""
        lines = self._git("rev-list", "--ancestry-path", "--parents", new, f"^{old}").splitlines()
        parents = {commit: own for commit, *own in map(str.split, lines)}
        chain = [new]
        while chain[-1] != old:
            chain.append(next(parent for parent in parents[chain[-1]] if parent == old or parent in parents))
        return chain[::-1]

    def check_out(self, commit: str, folder: Path) -> Path:
        """Returns the package's folder. The checkout has the tags, since many builds read their version from git."""
        self._git("clone", "--quiet", "--shared", "--no-checkout", "--origin=cache", "--", ".", str(folder))
        self._git("checkout", "--quiet", "--detach", commit, cwd=folder)
        if (folder / ".gitmodules").exists():
            self._git("submodule", "--quiet", "init", cwd=folder)
            self._git("submodule", "--quiet", "update", "--init", "--recursive", cwd=folder)
        return folder / self.subdirectory

    def _tags(self) -> list[str]:
        return self._git("for-each-ref", "--format=%(refname:strip=2)", "refs/tags").split()

    def _git(self, *words: str, cwd: Path | None = None) -> str:
        # The address may hold credentials, so it is neither on the command line nor stored in the clone.
        settings = {"remote.origin.url": self._source, "core.hooksPath": os.devnull, "gc.auto": "0"}
        if "update" in words:
            del settings["remote.origin.url"]  # each submodule has an origin of its own
        variables = {
            **{name: os.environ[name] for name in _PASSED if name in os.environ},
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_ALLOW_PROTOCOL": "git:http:https:ssh" + ":file" * (self._is_local or words[0] == "clone"),
            "GIT_CONFIG_COUNT": str(len(settings)),
        }
        for number, (key, value) in enumerate(settings.items()):
            variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        # git calls a folder that is no repository an unreadable remote, which is no fault of the network.
        downloads = "update" in words or not self._is_local
        return run_installer(["git", *words], cwd or self._folder, variables, threading.Event(), downloads).strip()


def _as_version(text: str) -> Version | None:
    try:
        return Version(re.sub(r"(?<=\d)[_-](?=\d)", ".", text))
    except InvalidVersion:
        return None
