"""Builds environments once, and remembers what each recipe came to."""

import tempfile
import threading
import time
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from .. import _cache, _records
from .._errors import BuildError, InputError, OutsideError
from .._releases.index import Index
from .._releases.settings import IndexSettings
from . import folders, interpreters, inventory
from .commands import TookTooLong
from .interpreters import Interpreter
from .recipe import Contents, Environment, Recipe
from .uv import NoSolution, Uv

CHEAP_TO_RETRY = 10.0
"""Seconds. A quicker failure is tried again, since the user may have mended its cause."""


@dataclass(frozen=True)
class _Outcome:
    contents: Contents | None = None
    folder: str = ""
    failure: str = ""
    output: str = ""
    seconds: float = 0


class Builder:
    def __init__(self, settings: IndexSettings, fresh: bool) -> None:
        self._settings, self._fresh = settings, fresh
        self._indexes: dict[IndexSettings, Index] = {}

    def index(self, recipe: Recipe) -> Index:
        settings = self._settings.with_options(recipe.index_options)
        return self._indexes.setdefault(settings, Index(settings, self._fresh))

    def recall(self, recipe: Recipe, cancel: threading.Event) -> Contents | None:
        """What the recipe came to before, without installing anything."""
        if recipe.existing:
            return _existing(recipe.existing).contents
        outcome = _records.read(self._path(recipe, interpreters.find(recipe.python, recipe.conda, cancel)), _Outcome)
        return outcome.contents if outcome else None

    def build(self, recipe: Recipe, cancel: threading.Event) -> Environment:
        if recipe.existing:
            return _existing(recipe.existing)
        interpreter = interpreters.find(recipe.python, recipe.conda, cancel)
        path = self._path(recipe, interpreter)
        with _cache.locked(f"recipe-{path.stem}", cancel):
            outcome = _records.read(path, _Outcome)
            if outcome is None or not self._still_holds(outcome):
                try:
                    outcome = self._attempt(recipe, interpreter, path.stem, cancel)
                except OutsideError:
                    if outcome is None or outcome.contents:
                        raise
                _records.write(path, outcome)
        if outcome.contents is None:
            raise BuildError(outcome.failure, outcome.output)
        folder = _cache.root() / "environments" / outcome.folder
        return Environment(
            outcome.contents, folder / "bin/python", interpreter.prefix if recipe.conda else folder, folder
        )

    def _path(self, recipe: Recipe, interpreter: Interpreter) -> Path:
        # Without a date that has passed, tomorrow's resolution may differ.
        settled = recipe.as_of and recipe.as_of < date.today()
        facts = [replace(recipe, python=None), interpreter, self._settings, settled or date.today()]
        return _cache.root() / "recipes" / f"{_cache.digest(facts)}.json"

    def _still_holds(self, outcome: _Outcome) -> bool:
        if outcome.contents is None:
            return not self._fresh and outcome.seconds > CHEAP_TO_RETRY
        return folders.is_ready(_cache.root() / "environments" / outcome.folder) and not outcome.contents.can_change

    def _attempt(self, recipe: Recipe, interpreter: Interpreter, key: str, cancel: threading.Event) -> _Outcome:
        started = time.monotonic()
        scratch = _cache.root() / "building"
        with _cache.writing_to(scratch):
            scratch.mkdir(parents=True, exist_ok=True)
        with _cache.writing_to(scratch), tempfile.TemporaryDirectory(dir=scratch) as work:
            try:
                contents, folder = self._install(recipe, interpreter, key, Path(work), cancel)
            except BuildError as error:
                return _Outcome(failure=str(error), output=error.output, seconds=time.monotonic() - started)
        if recipe.conda:
            contents = replace(contents, packages=(*contents.packages, *inventory.conda_packages(interpreter.prefix)))
        return _Outcome(contents, folder.name)

    def _install(
        self, recipe: Recipe, interpreter: Interpreter, key: str, work: Path, cancel: threading.Event
    ) -> tuple[Contents, Path]:
        refusal = None
        if not recipe.pip:
            try:
                return self._with_uv(recipe, interpreter, work, cancel)
            except (NoSolution, TookTooLong):
                raise
            except BuildError as error:
                refusal = error
        try:
            contents, folder = self._with_pip(recipe, interpreter, key, work, cancel)
        except BuildError as error:
            if refusal is None:
                raise
            raise BuildError(str(refusal), f"{refusal.output}\nThen pip failed too:\n{error.output}") from error
        return replace(contents, notes=(f"uv refused it: {refusal}",) if refusal else ()), folder

    def _with_uv(
        self, recipe: Recipe, interpreter: Interpreter, work: Path, cancel: threading.Event
    ) -> tuple[Contents, Path]:
        uv = Uv(self.index(recipe), interpreter, work, cancel)
        provided = inventory.installed(inventory.site_folders(interpreter.prefix)) if recipe.conda else ()
        resolution = uv.resolve(recipe, {package.name for package in provided})
        contents = Contents(
            interpreter.version,
            interpreter.build,
            resolution.packages,
            "uv",
            resolution.as_of,
            resolution.notes,
        )

        def make(folder: Path) -> None:
            uv.create(folder, with_system_packages=bool(recipe.conda))
            uv.install(resolution, folder)
            present = {package.name for package in inventory.installed(inventory.site_folders(folder))}
            if missing := contents.versions.keys() - present:
                raise BuildError(f"{', '.join(sorted(missing))} was resolved but not installed")

        # Recipes that come to the same packages share a folder.
        key = _cache.digest([interpreter, resolution.packages, _this_run(contents.can_change, recipe)])
        return contents, folders.provide("environments", key, make, cancel)

    def _with_pip(
        self, recipe: Recipe, interpreter: Interpreter, key: str, work: Path, cancel: threading.Event
    ) -> tuple[Contents, Path]:
        from .pip import build_with_pip

        def make(folder: Path) -> None:
            _records.write(
                folder / "contents.json",
                build_with_pip(recipe, interpreter, self.index(recipe), folder, work, cancel),
            )

        folder = folders.provide(
            "environments", _cache.digest([key, _this_run(bool(recipe.local), recipe)]), make, cancel
        )
        contents = _records.read(folder / "contents.json", Contents)
        if contents is None:
            (folder / folders.READY).unlink()
            return self._with_pip(recipe, interpreter, key, work, cancel)
        return contents, folder


_STARTED = time.time()


def _this_run(can_change: bool, recipe: Recipe) -> object:
    """Local code may have been edited since the last run, so it is installed anew by each."""
    return (_STARTED, recipe.local) if can_change else None


def _existing(python: Path) -> Environment:
    found = interpreters.inspect(python)
    if found is None:
        raise InputError(
            f"{python} is not a working CPython 3.6 or later. Choose an environment with --env or --python."
        )
    # An editable leakbisect beside the user's packages plays no part in a probe.
    packages = tuple(package for package in inventory.installed(found.search_path) if package.name != "leakbisect")
    contents = Contents(found.version, found.build, (*packages, *inventory.conda_packages(found.prefix)), "existing")
    return Environment(contents, python, found.prefix, None)
