"""Why a probe got its verdict, why it failed, and what it could not see."""

import shlex
import signal
from collections.abc import Callable

from ..._units import format_bytes
from ..meters import MEMORY, resource_named

_USE_STEP = "put the work in `def step():`"


def exit_phrase(status: int) -> str:
    return (
        f"exited with status {status}"
        if status >= 0
        else f"was killed by signal {-status} ({signal.strsignal(-status)})"
    )


def _timed_out(in_step: bool, timeout: float, dead_children: list[tuple[str, int]]) -> str:
    causes = "".join(f"; {process} {exit_phrase(status)}" for process, status in dead_children)
    what = "a step" if in_step else "set-up or the first step"
    return f"{what} took over {timeout:g} s{causes}; if that is normal, raise --timeout"


def _ended_too_soon(length: float, unit: str) -> str:
    what = f"{length:,.0f} steps" if unit == "step" else f"{length:.1f} s of work"
    remedy = "loop in run(tick) forever" if unit == "step" else _USE_STEP
    return f"the workload ended after {what}, too soon to tell; make it run longer, or {remedy}"


def _undecided(budget: float, has_rate: bool, unit: str, cause: str = "") -> str:
    why = cause or ("it is still growing, but not steadily" if has_rate else "too few steps to tell")
    return f"{why}; rerun with --budget {budget:.0f}" + f", or {_USE_STEP}" * (unit == "second" and not cause)


def _short_of_horizon(is_growing: bool, reached: float, horizon: int, unit: str, budget: float, cause: str = "") -> str:
    state = "still growing" if is_growing else "not growing, but the budget ended"
    remedy = cause or f"rerun with --budget {budget:.0f}"
    return f"{state} at {reached:,.0f} of the horizon's {horizon:,} {unit}s; {remedy}"


def _failures(what: str, function: str, failed: int, started: int, error: str) -> str:
    noun = "pool job" if what == "job" else what
    which = f"a {noun}" if started <= 1 else f"{failed:,} of {started:,} {noun}s"
    return which + f" running `{function}`" * bool(function) + f" died of {error}"


def _too_coarse(limit: float, per_hour: float, unit: str, budget: float | None) -> str:
    remedy = f"rerun with --budget {budget:.0f}" if budget else "make it run longer"
    return (
        f"no growth stood out, but a leak of up to {MEMORY.format_rate(limit, unit)} ({format_bytes(per_hour)} an "
        f"hour) would not have; {remedy}" + f", or {_USE_STEP}" * (unit == "second")
    )


_ALLOCATIONS = {"malloc": "what C's malloc hands out", "objects": "Python's small objects"}


def _counters_stepped_aside(missed: list[str]) -> str:
    return (
        f"The heap's counters do not see {' or '.join(_ALLOCATIONS[kind] for kind in missed)} with this allocator, so "
        "they were not used. The resident size was judged instead, in which a small leak takes longer to show."
    )


_MOST_NAMED = 5


def _listed(names: list[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)


def _command_failed(status: int, error: str) -> str:
    return f"the command {exit_phrase(status)}" + f" after {error}" * bool(error)


def _never_answered(seconds: float, addresses: list[str], is_elsewhere: bool, error: str) -> str:
    if is_elsewhere:
        return f"the server listens on {_listed(addresses)}, and not on the port of --url; change one of them"
    state = f"it listens on {_listed(addresses)}" if addresses else "it listens on no port"
    last = f", and the last try ended in {error}" * bool(error)
    return f"the server did not answer in {seconds:.0f} s: {state}{last}; if it is slow to start, raise --timeout"


def _no_traffic(addresses: list[str], is_cut_off: bool) -> str:
    ports = [address for address in addresses if ":" in address]
    why = (
        "nobody could reach it, since a workload has a network of its own unless you pass --network"
        if is_cut_off and ports
        else "nobody connected to it"
    )
    remedy = f"--url http://{ports[0]}/PATH, or " if ports else ""
    return (
        f"it is a server that got no traffic, so it is not cleared: it listens on {_listed(addresses)}, and {why}. "
        f"Have requests sent with {remedy}--driver client.py"
    )


def _no_tasks(is_cut_off: bool) -> str:
    why = ", and nobody could reach it through a broker without --network" * is_cut_off
    return f"it is a worker that got no traffic, so it is not cleared{why}. Have tasks sent with --driver client.py"


def _is_a_module(module: str, folder: str, cause: str) -> str:
    where = f", from the folder {shlex.quote(folder)}" * (folder != ".")
    return f"{cause}; it is part of a package, so give it as `-m {module}`{where}"


SENTENCES: dict[str, Callable[..., str]] = {
    # The rule's reasons
    "faster in reserved space": lambda rate, unit: (
        f"the leak may be as large as {MEMORY.format_rate(rate, unit)}: resident memory grows that fast inside "
        "reserved space, a buffer or an allocator's pool"
    ),
    "in reserved space": lambda size: (
        f"it grows inside {format_bytes(size)} of reserved space: a buffer or an allocator's pool"
    ),
    "too little so far": lambda: "it grows steadily, but too little so far",
    "filling": lambda: "memory that was allocated at the start is still being filled",
    "shared files pile up": lambda rate: (
        f"files in /dev/shm grow by {MEMORY.format_amount(rate)} a call, and may be another program's; "
        "`leakbisect run` has a /dev/shm of its own, and can tell"
    ),
    "ended too soon": _ended_too_soon,
    "undecided": _undecided,
    "short of the horizon": _short_of_horizon,
    "too coarse": _too_coarse,
    "memory unread": lambda process: (
        f"the system does not give the memory of {process}; if /proc is mounted with hidepid, run this as root or "
        "in the group that the mount names"
    ),
    "given back": lambda cause="": (
        "it grew for as long as the script worked, and was let go as that ended. It is a leak unless the script needs "
        "all of it at once" + f"; {cause}" * bool(cause)
    ),
    "could not be repeated": lambda cause: (
        f"the script ended too soon to tell, and failed when it was run again ({cause}); make it run longer, or "
        f"{_USE_STEP}"
    ),
    "set up again": lambda amount, resource: (
        f"it gains {resource_named(resource).format_amount(amount)} each time the script is repeated, which may be "
        f"set-up that is meant to happen once; {_USE_STEP}"
    ),
    "freed by each round": lambda size: (
        f"nothing outlasts the script, but it may collect up to {format_bytes(size)} itself before it ends; make it "
        f"run longer, or {_USE_STEP}"
    ),
    "long run failed": lambda cause: f"it grew in a short run, and its long run failed: {cause}",
    # Failures
    "raised": lambda error: str(error),
    "timed out": _timed_out,
    "hangs": lambda seconds, limit: f"it hangs: nothing ran for {seconds:.0f} s; if that is normal, raise --{limit}",
    "memory cap": lambda cap: f"it reached the memory cap of {format_bytes(cap)}; raise --max-memory",
    "lost work": _failures,
    "child died": lambda process, status: f"{process} {exit_phrase(status)}",
    "main process died": lambda status: (
        f"the main process {exit_phrase(status)}" + ", perhaps for lack of memory" * (status == -signal.SIGKILL)
    ),
    # Their likely causes
    "needs a package": lambda cause: (
        f"{cause}; add the package that provides it with --with, or use your environment with --env"
    ),
    # Notes on a run
    "no proc": lambda: (
        "No /proc here: memory is read from the resident size, which cannot tell a leak from a mapped file being "
        "read. Failed children and a plain script that hangs go unnoticed."
    ),
    "whole resident size": lambda: (
        "This system gives only the whole resident size, as gVisor and Linux before 4.5 do. It includes mapped files, "
        "and shared memory once for each process."
    ),
    "descriptors unread": lambda: (
        "Its descriptors could not be counted, so a leak of them would not show. Watch it as its own user, or as root."
    ),
    "survived errors": lambda **facts: f"The workload went on after {_failures(**facts)}",
    "printed tracebacks": lambda count: f"The workload printed {count:,} traceback{'s' * (count != 1)} and went on.",
    "repeated": lambda: (
        "The script ends too soon to judge, so it was run over and over in one process, with new globals each time."
    ),
    "uses a gpu": lambda: "The workload uses a GPU. GPU memory is not measured.",
    "hidden package": lambda package, module: (
        f"The script's folder has its own `{module}`, which is imported in place of the installed {package}."
    ),
    # Notes on the counters
    "counters stepped aside": _counters_stepped_aside,
    "no room for counters": lambda: (
        "A process has a limit on its address space or data (`ulimit -v` or `-d`), which reading its heap would have "
        "used up in part. Only its resident size was judged. To cap memory and keep the counters, use --max-memory."
    ),
    # Commands, servers, tests and notebooks
    # Failures
    "command failed": _command_failed,
    "no such program": lambda program: f"there is no program `{program}`; add the package that provides it with --with",
    "other environment": lambda interpreters: (
        f"the command ran {_listed(interpreters) or 'no Python'}, and nothing of the environment under test. Add its "
        "console scripts with --with, and leave out what chooses an environment, such as `activate` or `uv run`"
    ),
    "not repeatable": lambda passed, error: (
        f"the test passed {passed:,} time{'s' * (passed != 1)}, and then failed: {error}; "
        "it has to bear being repeated with the same fixtures"
    ),
    "no tests": lambda error: "pytest ended before it had collected any test" + f": {error}" * bool(error),
    "test did not pass": lambda error: str(error),
    "test needs the network": lambda: "it needs the network; pass --network to allow that",
    "test too slow": lambda budget: f"it is too slow to repeat; rerun with --budget {budget:.0f}",
    "test not collected again": lambda: "it was not collected again, so its id may change from run to run",
    "never answered": _never_answered,
    "request failed": lambda after, error: f"request {after + 1:,} failed: {error}",
    "requests raise": lambda tracebacks, steps, error: (
        f"its work fails behind its answers: it printed {tracebacks:,} tracebacks in {steps:,} requests"
        + f", the last for {error}" * bool(error)
    ),
    "server ended": lambda: "the server ended by itself; start it so that it goes on serving",
    "client died": lambda: "the client that sends the requests died",
    "no traffic": _no_traffic,
    "no tasks": _no_tasks,
    "driver reached nothing": lambda addresses: (
        "the server got no traffic, so it is not cleared: the driver's steps did not reach it"
        + f" on {_listed(addresses)}" * bool(addresses)
    ),
    # Their likely causes
    "is a module": _is_a_module,
    "needs the project": lambda cause: (
        f"{cause}; it is in src, so use an environment that has your project installed, or set PYTHONPATH=src"
    ),
    "port is taken": lambda cause: (
        f"{cause}; its port is in use, so stop what has it, or pass --jobs 1 if that is another of these runs"
    ),
    "needs variables": lambda names, cause: (
        f"{cause}; your {_listed(names)} was withheld, so pass {' '.join(f'--setenv {name}' for name in names)}"
    ),
    # Notes on a run
    "steps are requests": lambda driver: (
        f"A step is one request, as {driver} makes it." if driver else "A step is one request."
    ),
    "other interpreters": lambda interpreters: (
        f"The command also ran {_listed(interpreters)}, whose packages are not those that are listed here."
    ),
    "python without counters": lambda: (
        "The command's Python had no counters, so only its resident memory was read. It may have replaced "
        "PYTHONPATH, where it should add to it, passed -E or -I, or had a tight `ulimit -v`."
    ),
    "imported from elsewhere": lambda package, path: (
        f"The workload imports {path} in place of the installed {package}."
    ),
    "path moved back": lambda modules: (
        f"PYTHONPATH has its own {_listed(modules)}, so that folder was put after the packages under test."
    ),
    "libraries left out": lambda variable: (
        f"{variable} names folders of another environment's packages, which were left out."
    ),
}
