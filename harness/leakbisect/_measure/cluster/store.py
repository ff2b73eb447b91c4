"""The probes that nodes have returned, kept in the caller's cache so that they outlive the cluster."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

from ... import _cache, _records
from ..._model.probe import Probe
from ..._releases.settings import IndexSettings
from ..job import Job
from ..local import lasts, own_facts
from .node import Platform


@dataclass(frozen=True)
class NodeProbe:
    node: str
    probe: Probe


class ClusterStore:
    def __init__(self, settings: IndexSettings, traits: Platform, fresh: bool) -> None:
        self._setting, self._fresh = [settings, str(traits)], fresh
        self._this_run: dict[Job, NodeProbe] = {}

    def get(self, job: Job) -> NodeProbe | None:
        if job in self._this_run or self._fresh:
            return self._this_run.get(job)
        return _records.read(self._path(job), NodeProbe)

    def put(self, job: Job, record: NodeProbe) -> None:
        self._this_run[job] = record
        if lasts(job, record.probe):
            _records.write(self._path(job), record)

    def _path(self, job: Job) -> Path:
        # Only the node resolves, so the key is the question; without a past date its answer holds for a day.
        day = None if job.recipe.is_settled else date.today()
        key = _cache.digest([own_facts(job), job.recipe, day, self._setting])
        return _cache.root() / "evidence" / f"cluster-{key}.json"
