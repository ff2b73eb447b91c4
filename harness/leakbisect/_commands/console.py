"""What a measuring command prints while it works: progress on standard error, and each finding as it is made."""

import contextlib
import errno
import sys
import threading
import time
from collections.abc import Iterator

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from .._measure.job import Job
from .._model.evidence import Evidence, Results
from .._model.findings import Bisection, Runs
from .._model.probe import Probe
from .._model.series import Sample, Series
from .._model.verdict import Verdict
from .._report import escape, outputs, phrases
from .._report.pages.publish import report_path
from .._report.phrases import peak_or_verdict
from .._report.printing import live_view, print_finding, spark, status_line
from .._report.terminal import COLOURS, make_console, say
from .._sampling.schedule import CpuThrottle
from .._search.blame import is_mix
from .._search.run_set import subject_of
from .invocation import Invocation, Listener
from .options import Options

# The seconds after which silence in a pipe would look like a hang, and what is said then.
_REMINDERS = {
    "building": (20.0, "still building; it may be a large download, or compiling from source"),
    "running": (180.0, "still running"),
}

# A verdict so far is shown once it has held for this long, and for this share of the run.
_STEADY_SECONDS, _STEADY_SHARE = 3.0, 0.2

# The live table of a watch: its share of one core, its most rows, and the terminal's rows that it leaves to other text.
_CPU_SHARE_FOR_DRAWING = 0.001
_MAX_ROWS, _RESERVED_ROWS = 16, 4
# A watch in a pipe prints its first line after some seconds, and the next when its duration has grown by a factor.
_FIRST_LINE_SECONDS, _MAX_SILENT_SECONDS = 10, 3600
_BACKOFF, _BACKOFF_FOR_A_NEW_VERDICT = 2, 1.2


def _is_part_of_a_search(job: Job) -> bool:
    return bool(job.bisected) or job.depth == "scan" or subject_of(job) != job.label


class SteadyVerdict:
    """The verdict so far, as it is shown. Another kind takes over only once it has held for a while."""

    def __init__(self) -> None:
        self.shown: Verdict | None = None
        self._kind: str | None = None
        self._since = 0.0

    def update(self, verdict: Verdict, seconds: float) -> None:
        if verdict.kind != self._kind:
            self._kind, self._since = verdict.kind, seconds
        has_held = seconds - self._since >= max(_STEADY_SECONDS, _STEADY_SHARE * seconds)
        if has_held or (self.shown and self.shown.kind == verdict.kind):
            self.shown = verdict


def confirm(question: str) -> bool:
    """Asks the user. Where nobody can answer, the answer is no."""
    console = make_console(stderr=True)
    if not (sys.stdin and sys.stdin.isatty() and console.is_terminal):
        return False
    console.out(f"{escape.plain(question)} [y/N] ", end="", highlight=False)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


class Printer(Listener):
    """Prints findings, and the probes under way: as a live display on a terminal, and as plain lines in a pipe."""

    def __init__(self, results: Results, to_stderr: bool, verbose: bool = False, with_next_steps: bool = True) -> None:
        self.output = make_console(stderr=to_stderr)
        """Where findings go. Progress always goes to standard error."""
        self._results, self._verbose, self._with_next_steps = results, verbose, with_next_steps
        self._console = make_console(stderr=True)
        self._lock = threading.Lock()
        self._active: dict[Job, tuple[str, float]] = {}
        self._reminders: dict[Job, threading.Timer] = {}
        self._verdicts: dict[Job, tuple[Verdict, float]] = {}
        self._steady: dict[Job, SteadyVerdict] = {}
        self._probes_shown: set[tuple[str, str]] = set()
        self._notes_shown: set[str] = set()
        self._verdicts_shown: set[tuple[str, str, str]] = set()
        self._live: Live | None = None

    def found(self, evidence: Evidence) -> None:
        try:
            self.output.print()
        except OSError as error:
            # A terminal that has hung up is treated like a closed pipe.
            raise BrokenPipeError if error.errno == errno.EIO else error from None
        print_finding(self.output, evidence, self._verbose, self._with_next_steps)

    def stored(self, evidence: Evidence) -> None:
        if isinstance(evidence, Bisection):
            say(self.output, f"Report: {report_path(self._results, evidence)}")

    def doing(self, job: Job, activity: str | None) -> None:
        with self._lock:
            others = {other: state for other, state in self._active.items() if other != job}
            self._active = {**others, job: (activity, time.monotonic())} if activity else others
            if not self._console.is_terminal:
                self._remind_later(job, activity)
                if activity == "running" and not _is_part_of_a_search(job):
                    say(self._console, f"{job.label}: running")
            elif self._active and not self._live:
                self._live = Live(
                    console=self._console,
                    get_renderable=self._active_jobs,
                    transient=True,
                    redirect_stdout=False,
                )
                self._live.start(refresh=True)
            elif self._live and not self._active:
                self._live.stop()
                self._live = None

    def so_far(self, job: Job, verdict: Verdict, seconds: float) -> None:
        self._verdicts[job] = verdict, seconds
        self._steady.setdefault(job, SteadyVerdict()).update(verdict, seconds)

    def print_unfinished(self) -> None:
        """After an interruption, says what each run that was under way had shown so far."""
        for job, (verdict, seconds) in list(self._verdicts.items()):
            reach = phrases.detection_limit_sentence(verdict, seconds) if verdict.is_clean else ""
            say(self._console, f"{job.label}: {phrases.so_far(verdict)}. {reach}".rstrip(), "bold")

    def measured(self, job: Job, probe: Probe, reused: bool) -> None:
        self._verdicts.pop(job, None)
        self._steady.pop(job, None)
        is_new = (job.label, probe.key) not in self._probes_shown  # a later step may ask for the same probe
        self._probes_shown.add((job.label, probe.key))
        if is_new and (self._console.is_terminal or self._deserves_a_line(job, probe)):
            self._print_probe(job, probe, reused)
        for note in probe.notes:
            self.note(note)
        is_one_of_many = job.workload.selected and subject_of(job) == job.workload.name  # its suite has the same notes
        for note in probe.contents.notes if probe.contents and not (job.repeat or is_one_of_many) else ():
            self.note(f"  {subject_of(job)}: {note[:200]}")

    def _deserves_a_line(self, job: Job, probe: Probe) -> bool:
        """In a pipe, a release gets one line, and another if a later run disagrees. A mixed environment gets none."""
        if not _is_part_of_a_search(job) or job.workload.form == "suite":
            return True
        fact = job.workload.name, subject_of(job), probe.kind
        with self._lock:
            is_new = fact not in self._verdicts_shown
            self._verdicts_shown.add(fact)
        return is_new and not (job.bisected and is_mix(job))

    def _print_probe(self, job: Job, probe: Probe, reused: bool) -> None:
        details = phrases.growth(probe) or (probe.reason or "")[:200]
        outcome = peak_or_verdict(probe) if probe.limits.peak else probe.kind
        if probe.swept:
            outcome, details = phrases.sweep_outcome(probe.swept), ""
        line = Text.assemble(f"  {escape.one_line(job.label)}: ", (outcome, "" if probe.swept else COLOURS[probe.kind]))
        if self._console.is_terminal and (curve := spark(self._console, probe)):
            line.append(f" {curve}")
        line.append(f", {escape.one_line(details)}" * bool(details) + " (stored)" * reused, "dim")
        if self._console.is_terminal:
            line.truncate(self._console.width, overflow="ellipsis")
        self._console.print(line, soft_wrap=True)

    def note(self, text: str) -> None:
        if text not in self._notes_shown:
            self._notes_shown.add(text)
            say(self._console, text, indent="")

    def detail(self, text: str) -> None:
        if self._verbose:
            self.note(text)

    def _remind_later(self, job: Job, activity: str | None) -> None:
        if reminder := self._reminders.pop(job, None):
            reminder.cancel()
        if activity in _REMINDERS:
            seconds, text = _REMINDERS[activity]
            self._reminders[job] = reminder = threading.Timer(seconds, say, (self._console, f"{job.label}: {text}"))
            reminder.daemon = True
            reminder.start()

    def _active_jobs(self) -> Group:
        now = time.monotonic()
        so_far = {job: f"; {phrases.so_far(each.shown)}" for job, each in list(self._steady.items()) if each.shown}
        lines = (
            f"  {job.label}: {activity}, {now - since:.0f} s{so_far.get(job, '')}"
            for job, (activity, since) in self._active.items()
        )
        return Group(*(Text(escape.one_line(line), "dim", no_wrap=True, overflow="ellipsis") for line in lines))


@contextlib.contextmanager
def printed_invocation(
    options: Options, beside_a_job: bool = False, with_next_steps: bool = True
) -> Iterator[tuple[Invocation, Console]]:
    """Yields an invocation that prints as it goes, and the console that its findings go to.

    That is standard error if JSON or a watched job needs standard output. The results are published however the block
    ends, so a failure does not cost the findings before it.
    """
    printer = Printer(Results(options.results), options.as_json or beside_a_job, options.verbose, with_next_steps)
    if options.ray is not None:
        # Ray prints news of the cluster from threads of its own, which must not mix with the answer.
        printer.output.file = sys.stderr if options.as_json else sys.stdout
        sys.stdout = sys.stderr
    invocation = Invocation(options, printer)
    try:
        try:
            yield invocation, printer.output
        finally:
            invocation.publish()
    except KeyboardInterrupt:
        printer.print_unfinished()
        raise
    finally:
        if invocation.is_published:
            say(printer.output, f"Table: {options.results / outputs.TABLE}")


class WatchDisplay:
    """Shows a watched process: as a live table on a terminal, and as ever rarer lines in a pipe."""

    def __init__(self) -> None:
        self._console = make_console(stderr=True)
        self._live = Live(console=self._console, auto_refresh=False, transient=True, redirect_stdout=False)
        self._drawing = CpuThrottle(_CPU_SHARE_FOR_DRAWING)
        self._shown_at = 0.0
        self._kind: str | None = None
        self._steady = SteadyVerdict()

    def started(self, name: str) -> None:
        say(self._console, f"Watching {name}. Ctrl-C gives the verdict, and leaves the process alone.", indent="")
        if self._console.is_interactive:
            self._live.start()

    def sampled(self, so_far: Series, sample: Sample, found: Runs | None) -> None:
        if found:  # by its own length, or one old verdict would seem to hold while no other is made
            self._steady.update(found.runs[0], found.runs[0].length)
        verdict = self._steady.shown
        if self._is_due(sample.seconds, is_new_verdict=bool(verdict and verdict.kind != self._kind)):
            self._shown_at, self._kind = sample.seconds, verdict.kind if verdict else None
            with self._drawing.spending(), contextlib.suppress(OSError):  # a watch outlives its terminal under nohup
                self._show(so_far, sample, verdict)

    def _is_due(self, seconds: float, is_new_verdict: bool) -> bool:
        if self._console.is_interactive:
            return is_new_verdict or self._drawing.is_due or seconds >= _BACKOFF_FOR_A_NEW_VERDICT * self._shown_at
        factor = _BACKOFF_FOR_A_NEW_VERDICT if is_new_verdict else _BACKOFF
        return seconds >= max(_FIRST_LINE_SECONDS, min(factor * self._shown_at, self._shown_at + _MAX_SILENT_SECONDS))

    def finished(self) -> None:
        with contextlib.suppress(OSError):
            self._live.stop()

    def _show(self, so_far: Series, sample: Sample, verdict: Verdict | None) -> None:
        if self._console.is_interactive:
            rows = max(min(_MAX_ROWS, self._console.height - _RESERVED_ROWS), 1)
            self._live.update(live_view(self._console, so_far, sample, verdict, rows), refresh=True)
        else:
            say(self._console, status_line(sample, verdict))
