"""The probes that nodes have returned, kept in the caller's cache so that they outlive the cluster."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

from .. import _cache, _records
from .._evidence.probe import Probe
from .._jobs.lab import Job, lasts, own_facts
from .._releases.settings import IndexSettings
from .node import Traits


@dataclass(frozen=True)
class Record:
    node: str
    probe: Probe


class Returned:
    def __init__(self, settings: IndexSettings, traits: Traits, fresh: bool) -> None:
        self._setting, self._fresh = [settings, str(traits)], fresh
        self._this_run: dict[Job, Record] = {}

    def get(self, job: Job) -> Record | None:
        if job in self._this_run or self._fresh:
            return self._this_run.get(job)
        return _records.read(self._path(job), Record)

    def put(self, job: Job, record: Record) -> None:
        self._this_run[job] = record
        if lasts(job, record.probe):
            _records.write(self._path(job), record)

    def _path(self, job: Job) -> Path:
        # Only the node resolves, so the key is the question; without a past date its answer holds for a day.
        day = None if job.recipe.is_settled else date.today()
        key = _cache.digest([own_facts(job), job.recipe, day, self._setting])
        return _cache.root() / "evidence" / f"cluster-{key}.json"
