"""A workload that runs in our sandbox, as a source of samples. Begin with `launched`, at the end.

A workload with steps pauses at the step that we name, and reports its heap counters. A plain script is sampled by the
clock, through the agent's thread.
"""

import ast
import contextlib
import itertools
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from .. import _cache
from .._model.limits import DEFAULT_TIMEOUT, Limits
from .._model.meters import LIVE_HEAP, RESIDENT, RSS_MINUS_PSS, UNTOUCHED
from .._model.remark import Remark, remark
from .._model.series import Sample, Series
from .._sandbox.launch import Isolation, Launch, sandbox_for
from .._workload import Workload
from .._workload.forms import collects_in_a_loop, does_work, parse
from .._workload.inputs import without_magics
from . import cgroups, schedule, servers
from .channel import Channel, Message
from .health import HUNG_SHARE, HangDetector, InterpreterCheck, WorkerErrors
from .monitor import AGENT_TIMEOUT, Monitor
from .schedule import Collection, CollectionSchedule
from .servers import TrafficDetector
from .source import Ended, Source
from .tree import LaunchedTree
from .weighing import ContainerHistory, UntriedCache, Weights, trim, weigh

# The extra seconds to wait for an agent that has to collect a whole run's garbage.
_COLLECTION_TIMEOUT = 15.0
# Children collect about as slowly as the main process, and all at once on cores that may be busy.
_COLLECTIONS_PER_AGENT = 3
_MIN_SCRIPT_INTERVAL = 0.02
# Set-up that makes progress does not time out, but a program that imports for ever has to end too.
_MAX_SET_UP_SECONDS = 900.0
# A script that has freed this many bytes is run again, up to this share of its peak, to find what held them.
_MIN_FREED_TO_RERUN, _RERUN_PEAK_SHARE = 16 << 20, 0.75
_POLLS_PER_RERUN = 50
# The growth in bytes that counts as progress of set-up, and how often in one timeout that is checked.
_PROGRESS_BYTES, _PROGRESS_CHECKS = 1 << 20, 4
# A loop in a shell script starts ever new programs. After this many, their imports count as work and not as set-up.
_MAX_SET_UPS = 4


@dataclass(frozen=True)
class RunDetails:
    """What is known of a run besides its samples."""

    output: str
    isolation: Isolation
    has_proc: bool
    sees_anonymous_memory: bool
    uses_gpu: bool
    notes: tuple[Remark, ...] = ()
    foreign_modules: Mapping[str, str] = field(default_factory=dict)
    are_inputs_known: bool = True
    """Whether we saw the packages and input files of every program that a command ran."""
    untried_caches: tuple[UntriedCache, ...] = ()


def _warn_if_too_large(series: Series) -> Iterator[Remark]:
    """A warning if the tree will not fit this machine once its buffers are full."""
    filling = [buffer for buffer in series.buffers if buffer.is_filling]
    more = sum(buffer.full_size - buffer.size for buffer in filling) + series.total(UNTOUCHED)[-1]
    needed, total = series.total(RESIDENT)[-1] - series.total(RSS_MINUS_PSS)[-1] + more, cgroups.system_memory().total
    if more and needed > total:
        largest = max(filling, key=lambda buffer: buffer.full_size, default=None)
        yield remark("too large for the machine", name=largest and largest.name, needed=needed, memory=total)


@dataclass
class _Stage:
    end: int
    """The index after its last sample."""
    started: float
    seconds: float = 0


class _CommandStages:
    """Follows the Python programs that a command runs one after another, such as training and then plotting."""

    def __init__(self) -> None:
        self._stages: list[_Stage] = []
        self._pids: set[int] = set()
        self._earlier = self._in_main = self._in_others = 0

    @property
    def modules(self) -> int | None:
        """The count of imported modules, which tells when set-up has ended. The main process may be a shell."""
        return self._earlier + self._in_main + self._in_others or None

    def observe(self, counters: Mapping[int, Message], main_pid: int, index: int, seconds: float) -> None:
        if not counters:
            return
        if self._pids.isdisjoint(counters):
            if len(self._stages) < _MAX_SET_UPS:
                self._earlier, self._in_main, self._in_others = self.modules or 0, 0, 0
            self._stages.append(_Stage(index, seconds))
        self._pids, stage = set(counters), self._stages[-1]
        stage.end, stage.seconds = index + 1, seconds - stage.started
        for pid, reading in counters.items():
            if pid == main_pid:
                self._in_main = max(self._in_main, reading["modules"])
            else:
                self._in_others = max(self._in_others, reading["modules"])

    def end_of_main_stage(self) -> int | None:
        """Where to cut the series if one stage took half the time, since a later stage would hide its growth."""
        longest = max(self._stages, key=lambda stage: stage.seconds, default=None)
        is_main = longest and 2 * longest.seconds >= sum(stage.seconds for stage in self._stages)
        return longest.end if longest and is_main else None


class LaunchedWorkload(Source):
    """Samples every process of a workload, with the agents' heap counters and scheduled collections."""

    def __init__(self, monitor: Monitor, launch: Launch | None = None) -> None:
        """`launch` is needed for a command, which may start another Python than the one under test."""
        workload, limits = monitor.workload, monitor.limits
        self.unit = monitor.series.unit
        self.monitor = monitor
        self.collection = CollectionSchedule(limits, self.unit)
        self._workload, self._limits = workload, limits
        self._max_set_up_seconds = _MAX_SET_UP_SECONDS if limits.timeout == DEFAULT_TIMEOUT else limits.timeout
        self._containers = ContainerHistory()
        self._circumstances: RunDetails | None = None
        self._worker_errors = WorkerErrors()
        self._started = 0.0
        self._hangs = HangDetector()
        may_lack_traffic = workload.client.driver if workload.client else self.unit == "second"
        self._traffic = TrafficDetector(monitor) if limits.is_program and may_lack_traffic else None
        is_command = workload.form == "command"
        self._stages = _CommandStages() if is_command else None
        self._interpreters = InterpreterCheck(launch, monitor) if is_command and launch else None
        self._rounds = 0
        """How many times a plain script has been repeated. These count as its steps."""
        self._seconds = 0.0
        """The time spent working, at the last sample."""
        self._paused_at = 0.0
        self._spent_by_agents = 0.0
        """The CPU seconds that the agents spent on the last sample."""
        self._paused_by_agents = 0.0
        """The seconds for which they have held the work up so far, to count its objects."""
        self._skipped_collection = False
        """Whether a process left out the last sample's full collection."""

    def samples(self, so_far: Series) -> Iterator[Sample]:
        self.monitor.series = so_far
        self._started = time.monotonic()
        try:
            # A quick script's final message can arrive together with its first.
            self.monitor.expect("hello", self._limits.timeout)
            self._started = time.monotonic()
            yield from self._by_steps(so_far) if self.unit == "step" else self._by_time(so_far)
        except Ended as end:
            if self._stages and end.ending == "finished" and self.unit == "second":
                so_far.cut_at(self._stages.end_of_main_stage())
            if final_message := self.monitor.final_message:
                self._worker_errors.observe({self.monitor.main_pid: final_message}, self._seconds)
            if "live" in final_message and self._limits.is_program:
                so_far.left = self._final_sample().readings.get(0, ("", {}))[1]
            raise

    def _script(self) -> ast.Module | None:
        source = self._workload.source
        return parse(without_magics(source) if self._workload.form == "notebook" else source.encode())

    def _may_repeat(self) -> bool:
        # A script that writes to the user's real files or uses the network must run only once.
        is_harmless = self._limits.is_program and not (self._limits.in_place or self._limits.network)
        return is_harmless and (does_work(self._script()) or not self._workload.source)

    def repeat(self, so_far: Series) -> Iterator[Sample] | None:
        if not (so_far.left and self._may_repeat()):
            return None
        so_far.left, so_far.collects = {}, collects_in_a_loop(self._script())
        self._rounds = 1
        self.collection.is_passive = False  # what one round leaves as garbage must not pass for a leak
        first = self._final_sample()
        self.monitor.repeat()
        return itertools.chain([first], self._by_time(so_far))

    def lost_work(self, is_over: bool) -> Remark | None:
        if self._workload.client and (failure := servers.background_failure(self.monitor)):
            return failure
        return self._worker_errors.failure if is_over or self._worker_errors.is_certain else None

    def wrong_interpreter(self, is_over: bool) -> Remark | None:
        """The failure of a command that does not run the environment under test."""
        return self._interpreters.failure(is_over) if self._interpreters else None

    def no_traffic(self) -> Remark | None:
        return self._traffic.no_traffic if self._traffic else None

    def failure(self, so_far: Series, is_over: bool) -> Remark | None:
        is_over = is_over or so_far.measured_seconds() >= self._limits.effective_budget
        if self._hangs.seconds > self._limits.timeout or (is_over and self._may_hang(so_far)):
            return self.no_traffic() or self._hangs.failure(self._limits.timeout)
        return self.wrong_interpreter(is_over) or (self.monitor.dead_child() if is_over else None)

    def is_in_doubt(self, so_far: Series) -> bool:
        may_be_garbage = so_far.seconds[-1] < self.collection.inconclusive_until
        may_have_lost_work = self._worker_errors.failure is not None and not self._worker_errors.is_certain
        if so_far.measured_seconds() >= self._limits.effective_budget:
            return False
        return self.monitor.has_dead_children or self._may_hang(so_far) or may_be_garbage or may_have_lost_work

    def exact_resample(self) -> Callable[[], Sample] | None:
        return None if self.collection.is_full and not self._skipped_collection else self._sample_after_full_collection

    def run_experiments(self, so_far: Series, is_growing: bool) -> None:
        # Taken first, since the experiments can make the workload print errors that are not its fault.
        before = self.run_details()
        if heap_size := self._heap_size_to_weigh_at(so_far):
            found = self._weigh_during_rerun(heap_size, so_far, is_growing)
        else:
            found = weigh(self.monitor, self._containers, is_growing)
        so_far.buffers, so_far.shares = tuple(found.buffers), found.shares
        notes = (*before.notes, *_warn_if_too_large(so_far))
        self._circumstances = replace(before, notes=notes, untried_caches=tuple(found.untried.values()))

    def _weigh_during_rerun(self, heap_size: float, so_far: Series, is_growing: bool) -> Weights:
        # The allocator's retention is measured first, since the rerun will reuse that free heap.
        retention = trim(self.monitor) if so_far.left else ()
        found = Weights()
        with contextlib.suppress(Ended):
            self._rerun_until(heap_size, so_far)
            found = weigh(self.monitor, self._containers, is_growing)
        others = tuple(share for share in found.shares if not (retention and share.kind == "retention"))
        # Each pass makes new buffers, so they have no history.
        return replace(found, buffers=[], shares=retention + others)

    def _heap_size_to_weigh_at(self, so_far: Series) -> float | None:
        """The heap size at which to weigh a script that has freed its memory, or None.

        What a script frees as it ends can only be named while it runs, so it is run until it holds that much again.
        """
        main = next((track for track in so_far.after_set_up().processes if track.number == 0), None)
        if not (main and (so_far.left or so_far.rounds)):
            return None
        heap = [size for size in main.readings(LIVE_HEAP) if size]
        if not heap or max(heap) - min(heap) < _MIN_FREED_TO_RERUN or self._budget_left(so_far) <= 0:
            return None
        heap_size = min(heap) + _RERUN_PEAK_SHARE * (max(heap) - min(heap))
        return heap_size if (so_far.left.get(LIVE_HEAP) or heap[-1]) < heap_size and self._may_repeat() else None

    def _budget_left(self, so_far: Series) -> float:
        return (self._limits.budget or math.inf) - so_far.measured_seconds()

    def _rerun_until(self, heap_size: float, so_far: Series) -> None:
        first_pass = so_far.seconds[min(so_far.steps.count(0), len(so_far.steps) - 1)]
        deadline, size, peak = time.monotonic() + min(2 * first_pass, self._budget_left(so_far)), 0, so_far.peak
        if so_far.left:
            self.monitor.repeat()
        try:
            while size < heap_size and time.monotonic() < deadline:
                time.sleep(first_pass / _POLLS_PER_RERUN)
                size = self._counters(None, Collection.NONE).get(self.monitor.main_pid, {}).get("live") or 0
        finally:
            so_far.peak = peak  # the rerun does not count toward it

    def run_details(self) -> RunDetails:
        """Collects the output and the notes of the run. Call this before the sandbox closes."""
        if self._circumstances:
            return self._circumstances
        channel, tree, client = self.monitor.channel, self.monitor.tree, self._workload.client
        channel.receive(0)
        notes = self._error_notes()
        if self._rounds:
            notes.append(remark("repeated"))
        if self._interpreters:
            notes += self._interpreters.notes
        if client:
            notes.append(remark("steps are requests", driver=client.driver and client.driver.name))
        return RunDetails(
            output=channel.output,
            isolation=self.monitor.isolation,
            has_proc=tree.has_proc,
            sees_anonymous_memory=tree.sees_anonymous_memory,
            uses_gpu=tree.uses_gpu(),
            notes=tuple(notes),
            foreign_modules={name: path for found in channel.foreign_modules.values() for name, path in found.items()},
            are_inputs_known=not self._interpreters or self._interpreters.is_all_ours,
        )

    def _error_notes(self) -> list[Remark]:
        count = 0 if self.monitor.has_raised else self.monitor.channel.tracebacks
        return self._worker_errors.notes or ([remark("printed tracebacks", count=count)] if count else [])

    def _may_hang(self, so_far: Series) -> bool:
        return self._hangs.seconds > HUNG_SHARE * so_far.measured_seconds()

    def _wait_for_set_up(self, event: str = "sample") -> Message:
        """Waits for the first message of a kind. The timeout restarts while set-up keeps taking more memory."""
        monitor, timeout = self.monitor, self._limits.timeout
        peak, progressed = 0, time.monotonic()
        while (now := time.monotonic()) < min(progressed + timeout, self._started + self._max_set_up_seconds):
            if message := monitor.poll(event, timeout / _PROGRESS_CHECKS):
                return message
            if (monitor.series.peak or 0) > peak + _PROGRESS_BYTES:
                peak, progressed = monitor.series.peak or 0, now
        raise monitor.timed_out()

    def _until_next_checkpoint(self, measured: float) -> float:
        return next((look - measured for look in self._limits.looks if look > measured), 0)

    def _by_steps(self, so_far: Series) -> Iterator[Sample]:
        """Samples the paused workload, tells it when to pause next, and waits for that."""
        if client := self._workload.client:
            message = servers.wait_until_serving(client, self.monitor)
        else:
            message = self._wait_for_set_up()
        while True:
            self._paused_at = time.monotonic() - message["spent"]
            yield self._sample(message)
            cost = time.monotonic() - self._paused_at
            left = self._until_next_checkpoint(self._seconds)
            step, seconds = schedule.next_sample(so_far, cost, left, self._limits.is_program)
            self.collection.plan(so_far, cost)
            self._containers.plan(so_far)
            self.monitor.resume(step, seconds, self.collection.kind, self._containers.searches)
            resumed = time.monotonic()
            message = self.monitor.expect("sample", seconds + self._limits.timeout)
            self._seconds += max(time.monotonic() - resumed - message["spent"], 1e-6)

    def _by_time(self, so_far: Series) -> Iterator[Sample]:
        """Samples a plain script while it runs."""
        monitor = self.monitor
        while True:
            started, self._seconds = time.thread_time(), time.monotonic() - self._started
            self.collection.before_sample(self._seconds - so_far.set_up_seconds())
            paused, sample = self._paused_by_agents, self._sample(None)
            self._started += (pause := self._paused_by_agents - paused)  # or the growth would seem to have stalled
            if monitor.tree.has_proc:
                self._hangs.observe(monitor.tree.pids, monitor.channel.agent_pids, self._seconds)
            yield sample
            # CPU time, or a busy machine would get the fewest samples just where it needs the most.
            cost = time.thread_time() - started + max(self._spent_by_agents - pause, 0)
            self.collection.plan(so_far, cost)
            self._containers.plan(so_far)
            # Until its imports end, a script is setting up, which the budget does not count.
            if so_far.set_up_seconds() > self._max_set_up_seconds:
                raise monitor.timed_out()
            left = self._until_next_checkpoint(so_far.measured_seconds())
            _, seconds = schedule.next_sample(so_far.after_set_up(), cost, left, self._limits.is_program)
            monitor.run_until(time.monotonic() + max(seconds, _MIN_SCRIPT_INTERVAL))

    def _sample_after_full_collection(self) -> Sample:
        self.collection.is_full = self.collection.is_forced = True
        if self.unit == "second":
            return self._sample(None)
        self.monitor.resume(0, 0, self.collection.kind)
        return self._sample(self.monitor.expect("sample", self._limits.timeout))

    def _final_sample(self) -> Sample:
        """A sample of a plain script that has just ended, and still holds its globals."""
        monitor = self.monitor
        monitor.tree.refresh(monitor.channel.agent_pids)
        readings = monitor.tree.read({monitor.main_pid: monitor.final_message}, now := time.monotonic())
        return Sample(self._rounds, now - self._started, readings, modules=monitor.final_message["modules"])

    def _sample(self, main: Message | None) -> Sample:
        """Reads all processes. `main` is the message of the process that paused between two steps, if one did."""
        monitor, counters = self.monitor, self._counters(main, self.collection.kind)
        self._observe(counters, main)
        of_main = counters.get(monitor.main_pid, {})
        if not main:
            self._rounds = max(self._rounds, of_main.get("step", 0))
        gauges = {name: float(text) for name, text in (main or {}).get("gauges", {}).items()}
        return Sample(
            main["step"] if main else self._rounds,
            self._seconds,
            monitor.tree.read(counters, self._paused_at if main else time.monotonic()),
            {name: value for name, value in gauges.items() if math.isfinite(value)},
            self._stages.modules if self._stages else of_main.get("modules"),
            monitor.tree.commands,
        )

    def _observe(self, counters: dict[int, Message], main: Message | None) -> None:
        """Hands one sample's counters to everything that follows the run."""
        monitor, index = self.monitor, len(self.monitor.series.steps)
        if self._stages:
            self._stages.observe(counters, monitor.main_pid, index, self._seconds)
        if self._traffic:
            self._traffic.observe(counters, self._seconds, main["step"] if main else 0)
        if any(reading["garbage"] for reading in counters.values()):
            self.collection.found_garbage(self._seconds)
        self._paused_by_agents = max([self._paused_by_agents, *(reading["paused"] for reading in counters.values())])
        self._spent_by_agents = sum(reading.get("worked", 0) for reading in counters.values())
        self._skipped_collection = any(reading["is_sharing"] for reading in counters.values())
        self._worker_errors.observe(counters | ({main["pid"]: main} if main else {}), self._seconds)
        by_number = {number: counters[pid] for number, pid in monitor.tree.pids_by_number.items() if pid in counters}
        self._containers.observe(index, by_number)

    def _counters(self, main: Message | None, collection: Collection) -> dict[int, Message]:
        """The heap counters of each process that answers in time, by PID."""
        monitor, keeps_polling = self.monitor, self.unit == "second" and self._limits.is_program
        asked = monitor.ask_agents(collection, keeps_polling, self._containers.searches)
        collecting = _COLLECTIONS_PER_AGENT * len(asked) * main["spent"] if main else 0
        # The one collection that tells garbage from a leak is worth waiting for.
        collecting += _COLLECTION_TIMEOUT * (collection == Collection.FULL_AFTER_READING)
        deadline = time.monotonic() + AGENT_TIMEOUT + collecting
        # A paused main process has sent its counters already. A server's client has none.
        counters = {monitor.main_pid: main} if main and not self._workload.client else {}
        monitor.refresh()
        return counters | {answer["pid"]: answer for answer in monitor.answers(asked - counters.keys(), deadline)}


@contextlib.contextmanager
def launched(workload: Workload, launch: Launch, limits: Limits, cancel: threading.Event) -> Iterator[LaunchedWorkload]:
    """Starts a workload in a sandbox. On leaving, all its processes have ended."""
    with contextlib.ExitStack() as server_lock:
        # Servers on the machine's network would fight for a port, so they take turns. The lock is released as soon as
        # the supervisor reports a network namespace.
        if workload.client:
            server_lock.enter_context(_cache.locked("server", cancel))
        with (
            sandbox_for(workload, launch, limits) as box,
            contextlib.closing(Channel(box.listener, box.supervisor)) as channel,
        ):
            monitor = Monitor(channel, LaunchedTree(box.supervisor.pid), workload, limits, cancel)
            monitor.on_own_network = server_lock.close
            yield LaunchedWorkload(monitor, launch)
