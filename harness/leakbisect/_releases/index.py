"""Lists a project's files from the user's indexes, and remembers the answer for use offline."""

import contextlib
import json
import os
import threading
import time
from datetime import date
from typing import TYPE_CHECKING

from packaging.utils import canonicalize_name

from .. import _cache
from .._errors import OutsideError
from .release import File, Release, group_releases
from .settings import IndexSettings, is_true

if TYPE_CHECKING:
    from .client import Client

_FRESH_SECONDS = 600


class Index:
    def __init__(self, settings: IndexSettings, fresh: bool = False) -> None:
        self.settings = settings
        self.is_offline = False
        """Whether the index has failed during this run, so that remembered answers stand in."""
        self.is_fresh = fresh
        self._known: dict[str, list[Release]] = {}
        self._locks: dict[str, threading.Lock] = {}

    def client(self, patient: bool = True) -> "Client":
        from .client import Client  # requests is slow to import, and a repeated run does without it

        return Client(self.settings, patient)

    def releases(self, project: str) -> list[Release]:
        """Every release, oldest version first; none for an unknown project."""
        project = canonicalize_name(project)
        with self._locks.setdefault(project, threading.Lock()):
            if project not in self._known:
                self._known[project] = group_releases(self._files(project))
            return self._known[project]

    def _files(self, project: str) -> list[File]:
        path = _cache.root() / "indexes" / f"{_cache.digest([project, self.settings])}.json"
        remembered = None
        with contextlib.suppress(OSError, ValueError, TypeError):
            remembered = [File(*fields) for fields in json.loads(path.read_bytes())]
            # A local index costs nothing to ask again, and is the kind that changes from run to run.
            places = (self.settings.default or "https:", *self.settings.extra, *self.settings.find_links)
            is_remote = not self.settings.no_index and all(place.startswith("https:") for place in places)
            if is_remote and not self.is_fresh and time.time() - path.stat().st_mtime < _FRESH_SECONDS:
                return remembered
        if remembered and (self.is_offline or is_true(os.environ.get("UV_OFFLINE", ""))):
            self.is_offline = True
            return remembered
        try:
            files = self.client(patient=not remembered).files(project)
        except OutsideError as error:
            if not remembered:
                raise
            self.is_offline = True
            cause, day = str(error).partition(". ")[0], date.fromtimestamp(path.stat().st_mtime)
            _cache.log.warning(f"Going by the releases of {project} as listed on {day}: {cause}.")
            return remembered
        if files:
            _cache.write_atomically(path, json.dumps(files).encode())
        return files
