"""Whether a cluster adds nodes on demand, and waiting until it has.

Demand is made with pending tasks, which end with us. Ray's `request_resources` would replace the user's own request,
and keep their machines running if we were killed.
"""

import contextlib
import json
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import ray
from ray.exceptions import RayError

from ..._errors import Cancelled, InputError, OutsideError
from ..._units import format_bytes
from ..job import Progress
from .members import Members
from .node import describe

_WAIT_VARIABLE, _WAIT = "LEAKBISECT_RAY_WAIT", 900
"""Seconds. A cloud machine that first pulls a large image can take ten minutes."""
_STATUS_PATIENCE = 30
_ASK_EVERY = 5
_POLL = 0.1


def _node_types() -> list[str]:
    """What `ray status` lists, which no public function returns. It runs on a node, as a client cannot ask."""
    from ray.autoscaler.v2.sdk import get_cluster_status
    from ray.autoscaler.v2.utils import is_autoscaler_v2
    from ray.experimental.internal_kv import _internal_kv_get

    if is_autoscaler_v2():
        status = get_cluster_status(ray.get_runtime_context().gcs_address)
        return [node.ray_node_type_name for node in (*status.active_nodes, *status.idle_nodes)]
    report = json.loads(_internal_kv_get("__autoscaling_status") or "{}").get("autoscaler_report", {})
    return list(report.get("active_nodes", ()))


def _patience() -> float:
    text = os.environ.get(_WAIT_VARIABLE) or str(_WAIT)
    if not re.fullmatch(r"\d+(\.\d+)?", text):
        raise InputError(f"{_WAIT_VARIABLE} is {text!r}. Set it to a number of seconds, such as {_WAIT}.")
    return float(text)


class Demand:
    """A trivial task, which waits for the room that one probe needs."""

    def __init__(self, members: Members, memory: int) -> None:
        self._members, self._memory = members, memory
        self._pending: ray.ObjectRef[Any] | None = None
        self._checked_at = -float("inf")

    def keep_up(self) -> None:
        if time.monotonic() - self._checked_at < Members.TRUSTED_FOR:
            return
        if self._pending is None or ray.wait([self._pending], timeout=0)[0]:
            # An autoscaler ignores a demand for memory where its node types state none, as many do not. So memory is
            # asked for only where it is what the nodes lack.
            lacks_memory = any(node.room(self._memory) < int(node.cpus) for node in self._members.fit())
            needs = {"memory": self._memory} if lacks_memory else {}
            task = ray.remote(describe).options(num_cpus=1, max_retries=0, **needs, **self._members.avoiding_misfits())
            self._pending = task.remote()
        self._checked_at = time.monotonic()

    def close(self) -> None:
        if self._pending is not None:
            ray.cancel(self._pending)


class Autoscaler:
    def __init__(self, members: Members, progress: Progress) -> None:
        self._members, self._progress = members, progress
        self._patience = _patience()
        self._turn = threading.Lock()
        self._seats = threading.Lock()
        self._seated = 0
        self._is_present: bool | None = None
        self._asked_at = -float("inf")

    def is_present(self) -> bool | None:
        """None as long as the cluster has not said, as when it has only just started."""
        if self._is_present is None and time.monotonic() - self._asked_at > _ASK_EVERY:
            question = ray.remote(_node_types).options(num_cpus=0, max_retries=0, **self._members.avoiding_misfits())
            try:
                types = ray.get(question.remote(), timeout=_STATUS_PATIENCE)
            except RayError:
                types = []
            # Nodes that were started by hand have no type, or one made from their id.
            self._is_present = any(not re.fullmatch(r"(node_[0-9a-f]{56})?", name) for name in types) if types else None
            self._asked_at = time.monotonic()
        return self._is_present

    def wait_for_node(self, memory: int, has_come: Callable[[], object], cancel: threading.Event) -> None:
        """Returns once one has come, or none can. One thread asks, and the others wait for it."""
        while not self._turn.acquire(timeout=Members.TRUSTED_FOR):
            if cancel.is_set():
                raise Cancelled
        try:
            self._wait(memory, has_come, cancel)
        finally:
            self._turn.release()

    def _wait(self, memory: int, has_come: Callable[[], object], cancel: threading.Event) -> None:
        deadline = time.monotonic() + self._patience
        wanted = f"node with a CPU and {format_bytes(memory)} for a probe"
        is_said = False
        with contextlib.closing(Demand(self._members, memory)) as demand:
            while not has_come() and not self._members.are_all_misfits() and self.is_present() is not False:
                if not is_said:
                    self._progress.note(f"Waiting up to {self._patience:g} s for the cluster to add a {wanted}.")
                    is_said = True
                demand.keep_up()
                if time.monotonic() > deadline:
                    raise OutsideError(
                        f"the cluster added no {wanted} in {self._patience:g} s. `ray status` shows what holds it up. "
                        f"Lower --max-memory, or set {_WAIT_VARIABLE} to wait longer; finished probes are kept."
                    )
                if cancel.wait(Members.TRUSTED_FOR):
                    raise Cancelled

    @contextlib.contextmanager
    def seat(self, memory: int, room: Callable[[], int], cancel: threading.Event, *, asks: bool) -> Iterator[None]:
        """Holds a probe back until the nodes have room for it, and meanwhile `asks` for another node.

        The probe's own task would not do as a demand: it declares memory, and would land on nodes that we do not know.
        """
        with contextlib.closing(Demand(self._members, memory)) as demand:
            while not self._take_seat(room()):
                if asks:
                    demand.keep_up()
                if cancel.wait(_POLL):
                    raise Cancelled
        try:
            yield
        finally:
            with self._seats:
                self._seated -= 1

    def _take_seat(self, room: int) -> bool:
        with self._seats:
            # A cluster that cannot grow queues the tasks itself.
            is_free = self._seated < room or not self._is_present
            self._seated += is_free
            return is_free
