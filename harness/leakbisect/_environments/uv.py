"""Resolves and installs with uv."""

import contextlib
import os
import re
import threading
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from packaging.requirements import Requirement
from uv import find_uv_bin

from .. import _cache
from .._errors import BuildError, OutsideError
from .._model.contents import Package
from .._model.remark import Remark, remark
from .._releases.index import Index
from .._releases.release import is_native_wheel_for_this_machine, wheel_rank
from . import dates
from .commands import run_installer
from .interpreters import Interpreter
from .recipe import Recipe, local_requirement, name_of, pinned_version

_REFUSED_METADATA = re.compile(r"invalid metadata|invalid package format|inconsistent metadata|Failed to parse")

_DEPENDENCY = re.compile(r"([\w.-]+)==\S+ depends on ([\w.-]+)")


class NoSolution(BuildError):
    """The requirements conflict or name what is not there. Another installer would do no better."""


@dataclass(frozen=True)
class Resolution:
    packages: tuple[Package, ...]
    as_of: date | None
    options: tuple[str, ...]
    notes: tuple[Remark, ...]
    is_hashed_wheels: bool = False


def _package(entry: dict[str, Any], interpreter: Interpreter) -> Package:
    def rank(wheel: dict[str, Any]) -> int:
        name = wheel.get("name") or unquote(wheel.get("url") or wheel["path"]).rpartition("/")[2]
        found = wheel_rank(name, interpreter.minor)
        return 1 << 30 if found is None else found

    file = min(entry.get("wheels", ()), key=rank, default=None) or entry.get("sdist") or entry.get("archive") or {}
    digest = file.get("hashes", {}).get("sha256")
    is_local = "directory" in entry or "path" in entry.get("archive", ())
    source = "local" if is_local else "url" if "vcs" in entry or "archive" in entry else "index"
    return Package(entry["name"], entry.get("version", ""), digest and f"sha256:{digest}", source)


class Uv:
    """One environment's dealings with uv, with `work` as a folder for their files."""

    def __init__(self, index: Index, interpreter: Interpreter, work: Path, cancel: threading.Event) -> None:
        self._index, self._interpreter, self._work, self._cancel = index, interpreter, work, cancel

    def create(self, folder: Path, with_system_packages: bool) -> None:
        sharing = ["--system-site-packages"] if with_system_packages else []
        self._run("venv", "--no-project", "--python", self._interpreter.executable, *sharing, folder)

    def resolve(self, recipe: Recipe, provided: set[str]) -> Resolution:
        """At the earliest date that works. `provided` are packages that the interpreter brings."""
        for day in dates.candidates(recipe, self._interpreter.minor, self._index):
            try:
                return self._resolve_at(recipe, day, provided)
            except NoSolution as failure:
                last_failure = failure
                if _is_between_pins(recipe, failure.output):
                    break
        if loosened := _loosened(recipe, last_failure.output):
            resolution = self.resolve(loosened, provided)
            moved = sorted(set(recipe.flexible) - set(loosened.flexible))
            return replace(resolution, notes=(remark("pins moved", packages=moved), *resolution.notes))
        if overruled := _refused_by_local_projects(recipe, last_failure.output):
            overrides = (*recipe.overrides, *self._with_extras_asked_for(overruled, recipe, provided))
            resolution = self.resolve(replace(recipe, overrides=overrides), provided)
            note = remark("requirement overruled", requirements=list(overruled))
            return replace(resolution, notes=(note, *resolution.notes))
        raise last_failure

    def install(self, resolution: Resolution, folder: Path) -> None:
        """Installs what the last call of `resolve` found."""
        if not resolution.packages:
            return
        command = ("pip", "install", "--python", str(folder), "--no-deps", "-r", "pylock.toml", *resolution.options)
        # From a mirror that sends no caching headers, uv would download a locked wheel again. Its hash vouches for it.
        if resolution.is_hashed_wheels:
            with contextlib.suppress(BuildError, OutsideError):
                return self._run(*command, "--offline")
        self._run(*command)

    def _with_extras_asked_for(self, pins: list[str], recipe: Recipe, provided: set[str]) -> Iterator[str]:
        """An override replaces a requirement whole, so it must repeat the extras that other packages ask for."""
        others = tuple(requirement for requirement in recipe.requirements if requirement not in pins)
        options = self.resolve(replace(recipe, requirements=others), provided).options
        listing = self._compiled("extras.txt", [*options, "--no-strip-extras"])
        asked = dict(re.findall(r"(?m)^([\w.-]+)\[([^]]*)\]", listing))
        for pin in pins:
            requirement = Requirement(pin)
            requirement.extras |= set(re.findall(r"[\w.-]+", asked.get(name_of(pin), "")))
            yield str(requirement)

    def _resolve_at(self, recipe: Recipe, day: date | None, provided: set[str]) -> Resolution:
        local = [("-e " if package.editable else "") + local_requirement(package) for package in recipe.local]
        if not recipe.requirements and not local:
            return Resolution((), day, (), ())
        excluded = {*recipe.without, *(provided - set(map(name_of, recipe.requirements)))}
        files = {
            "in": [*recipe.requirements, *local],
            "constraints": recipe.constraints,
            "excludes": excluded,
            "overrides": recipe.overrides,
        }
        for name, lines in files.items():
            (self._work / f"{name}.txt").write_text("\n".join(lines) + "\n")
        options = self._date_options(recipe, day)
        wheels_only: set[str] = set()
        cached = self._pinned_from_cache(recipe, options)
        while True:
            entries = cached or self._compile([*options, *(f"--only-binary={name}" for name in sorted(wheels_only))])
            # A date can leave only a source archive of something that takes an hour to compile.
            sources = {entry["name"] for entry in entries if "sdist" in entry and not entry.get("wheels")}
            avoidable = {name for name in sources - dates.pins(recipe).keys() if self._had_native_wheels(name, day)}
            if recipe.from_source or avoidable <= wheels_only:
                break
            wheels_only |= avoidable
        moved = remark("date moved", asked=str(recipe.as_of), used=day and str(day))
        notes = () if day == recipe.as_of else (moved,)
        packages = tuple(sorted(_package(entry, self._interpreter) for entry in entries))
        is_hashed_wheels = all(entry.get("wheels") for entry in entries) and all(p.hash for p in packages)
        return Resolution(packages, day, options, notes, is_hashed_wheels)

    def _pinned_from_cache(self, recipe: Recipe, options: tuple[str, ...]) -> list[dict[str, Any]]:
        """Where the pins leave uv nothing to choose, what it has cached is as good as the index."""
        pinned = dates.pins(recipe).keys()
        if self._index.is_fresh or recipe.local or not pinned >= set(map(name_of, recipe.requirements)):
            return []
        with contextlib.suppress(BuildError, OutsideError):
            entries = self._compile([*options, "--offline", "--only-binary=:all:"])
            return entries if all(entry["name"] in pinned for entry in entries) else []
        return []

    def _compile(self, options: list[str]) -> list[dict[str, Any]]:
        return list(tomllib.loads(self._compiled("pylock.toml", options)).get("packages", ()))

    def _compiled(self, file_name: str, options: list[str]) -> str:
        lock = self._work / file_name
        lock.unlink(missing_ok=True)  # or uv would prefer the versions in it
        files = ("in.txt", "-c", "constraints.txt", "--excludes", "excludes.txt", "--overrides", "overrides.txt")
        try:
            python = self._interpreter.executable
            self._run("pip", "compile", "--python", python, "--no-header", *files, "-o", lock, *options)
        except BuildError as error:
            text = " ".join(error.output.split())
            if "No solution found" in text and not _REFUSED_METADATA.search(text):
                raise NoSolution(str(error), error.output) from error
            raise
        return lock.read_text()

    def _had_native_wheels(self, name: str, day: date | None) -> bool:
        cut_off = str(day or date.max)
        files = (file for release in self._index.releases(name) for file in release.files)
        return any(is_native_wheel_for_this_machine(file) and (file.uploaded or "") <= cut_off for file in files)

    def _date_options(self, recipe: Recipe, day: date | None) -> tuple[str, ...]:
        if day is None:
            return ()
        tools = f"{dates.tools_date(day, self._interpreter.minor)}T23:59:59Z"
        exempt = dict.fromkeys(dates.BUILD_TOOLS, tools) | dict.fromkeys(dates.pins(recipe), "false")
        return (
            f"--exclude-newer={day}T23:59:59Z",
            *(f"--exclude-newer-package={n}={d}" for n, d in exempt.items()),
        )

    def _run(self, *words: str | Path) -> None:
        settings = self._index.settings
        # Addresses can hold credentials, so they stay off the command line.
        variables = {
            "UV_CACHE_DIR": os.path.abspath(os.environ.get("UV_CACHE_DIR") or _cache.root() / "uv"),
            "UV_DEFAULT_INDEX": settings.default,
            "UV_INDEX": " ".join(settings.extra),
            "UV_FIND_LINKS": ",".join(settings.find_links),
            "UV_INDEX_STRATEGY": "first-index" if settings.first_index_only else "unsafe-best-match",
            "UV_INSECURE_HOST": " ".join(settings.trusted_hosts),
            "SSL_CERT_FILE": settings.certificate,
            "UV_PYTHON_DOWNLOADS": "never",
            "UV_NO_WRAP": "1",
        }
        no_index = ["--no-index"] if settings.no_index else []
        command = [find_uv_bin(), *words, *no_index, "--no-config", "--quiet", "--color=never"]
        run_installer(command, self._work, {name: value for name, value in variables.items() if value}, self._cancel)


def _is_between_pins(recipe: Recipe, complaint: str) -> bool:
    """Whether one pin demands what another rules out. Pins are exempt from the date, so no later one would help."""
    text = " ".join(complaint.split())
    pairs, pinned = _DEPENDENCY.findall(text), dates.pins(recipe)
    return len(pairs) == 1 and all(name in pinned and f"you require {name}==" in text for name in pairs[0])


def _refused_by_local_projects(recipe: Recipe, complaint: str) -> list[str]:
    """The pins that a project of the user's rules out. It often pins the very package that is bisected."""
    text = " ".join(complaint.split())
    # uv says this of a project that comes from a folder, whose name we may not know.
    projects = re.findall(r"only ([\w.-]+)==\S+ is available", text) if recipe.local else []
    local = {*projects, *(package.name for package in recipe.local)} - set(map(name_of, recipe.requirements))
    refused = {needed for project, needed in _DEPENDENCY.findall(text) if project in local}
    refused -= set(map(name_of, recipe.overrides))
    return [pin for pin in recipe.requirements if name_of(pin) in refused and pinned_version(pin)]


def _loosened(recipe: Recipe, complaint: str) -> Recipe | None:
    """The recipe without the flexible pins that uv's explanation of a conflict names."""
    named = set(re.findall(r"([a-z0-9][a-z0-9._-]*)(?:\[[^]]*\]|\{[^}]*\})?==", complaint)) & set(recipe.flexible)
    if not named:
        return None

    def unpinned(text: str) -> str:
        requirement = Requirement(text)
        if name_of(text) in named:
            requirement.specifier = type(requirement.specifier)()
        return str(requirement)

    flexible = tuple(name for name in recipe.flexible if name not in named)
    return replace(recipe, requirements=tuple(map(unpinned, recipe.requirements)), flexible=flexible)
