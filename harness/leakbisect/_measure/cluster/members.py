"""Which nodes are alive, and which of them may measure."""

import contextlib
import threading
import time
from collections import Counter
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ..job import Progress
from .node import Platform, describe, traits

_SURVEY_PATIENCE = 60


@dataclass(frozen=True)
class Node:
    id: str
    address: str
    cpus: float
    memory: float

    def __str__(self) -> str:
        return f"{self.address} ({self.id[:8]})"

    def room(self, max_memory: int) -> int:
        return int(min(self.cpus, self.memory // max_memory))


def pinned_to(node: str) -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(node, soft=False)


class Members:
    TRUSTED_FOR = 1.0
    """Seconds after which the cluster is asked for its nodes again."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._lock = threading.Lock()
        self._read_at = -float("inf")
        self._alive: dict[str, Node] = {}
        self._surveyed: dict[str, Platform | None] = {}
        """None for a node that cannot import us."""
        self.traits = traits()
        """Of the nodes that measure. The first to be fit settle it, and a cluster may start with none."""
        self._is_settled = False

    def fit(self) -> list[Node]:
        with self._lock:
            if time.monotonic() - self._read_at > self.TRUSTED_FOR:
                self._read()
                if not self._is_settled:
                    self.traits = self._commonest()
                self._name_misfits()
            fit = [node for node in self._alive.values() if self._surveyed.get(node.id) == self.traits]
            self._is_settled |= bool(fit)
            return fit

    def misfits(self) -> list[str]:
        with self._lock:
            return [node for node, found in self._surveyed.items() if found != self.traits]

    def are_all_misfits(self) -> bool:
        """Whether there are nodes with CPUs and none will do, so that more of them would not help."""
        misfits = self.misfits()
        return bool(self._alive) and self._alive.keys() <= set(misfits)

    def avoiding_misfits(self) -> dict[str, Any]:
        """As a task's options."""
        misfits = self.misfits()
        return {"label_selector": {"ray.io/node-id": f"!in({','.join(misfits)})"}} if misfits else {}

    def name(self, node: str) -> str:
        return str(self._alive.get(node, node[:8]))

    def _read(self) -> None:
        self._alive = {
            entry["NodeID"]: Node(entry["NodeID"], entry["NodeManagerAddress"], held["CPU"], held.get("memory", 0))
            for entry in ray.nodes()  # type: ignore[no-untyped-call]
            if entry["Alive"] and (held := entry["Resources"]).get("CPU", 0) >= 1
        }
        survey = ray.remote(describe)
        asked = {
            node: survey.options(num_cpus=0, max_retries=0, scheduling_strategy=pinned_to(node)).remote()
            for node in self._alive.keys() - self._surveyed.keys()
        }
        for node, answer in asked.items():
            with contextlib.suppress(RayError):  # one that is dying or slow is asked again
                try:
                    self._surveyed[node] = ray.get(answer, timeout=_SURVEY_PATIENCE)
                except RayTaskError:
                    self._surveyed[node] = None
        self._read_at = time.monotonic()

    def _commonest(self) -> Platform:
        """The architecture must be ours, because it is we who work out which releases have a wheel."""
        ours, cpus = traits(), Counter[Platform]()
        for node in self._alive.values():
            found = self._surveyed.get(node.id)
            if found and (found.architecture, found.code) == (ours.architecture, ours.code):
                cpus[found] += int(node.cpus)
        return max(cpus, key=lambda found: (cpus[found], found.c_library), default=ours)

    def _name_misfits(self) -> None:
        for node in self._alive.values():
            found = self._surveyed.get(node.id, self.traits)
            if found is None or found.code != self.traits.code:
                self._progress.note(f"Left out node {node}: install this version of leakbisect on it.")
            elif found != self.traits:
                self._progress.note(f"Left out node {node}: it is {found}, and probes run on {self.traits}.")
