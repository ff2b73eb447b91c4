"""The main process of a workload: `runner FORM ENTRY [ARGUMENT...]`."""

# ENTRY is a file, a module, a program or a test. For a server, three options for its client come before it.

import faulthandler
import os
import sys
from _thread import allocate_lock
from types import CoroutineType, ModuleType

import leakbisect_agent
import leakbisect_errors
from leakbisect_background import now

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn


class Pacer:
    """Counts steps, and stops for a sample where the harness asked for one."""

    def __init__(self, link: leakbisect_agent.Link) -> None:
        self.link = link
        self.gauges: "Callable[[], dict[str, float]] | None" = None
        self.pid = os.getpid()
        self.lock = allocate_lock()
        self.steps = self.next_step = 0
        self.deadline = 0.0
        self.collection, self.searches = leakbisect_agent.FULL_COLLECTION, 1

    def begin(self) -> None:
        """Marks the end of set-up."""
        self.tick(0)

    def repeat(self, step: "Callable[[], object]") -> "NoReturn":
        tick = self.tick
        self.begin()
        while True:
            step()
            tick()

    def reading(self) -> "dict[str, object]":
        return leakbisect_agent.reading(self.collection, self.searches)

    def tick(self, count: int = 1) -> None:
        self.steps += count
        if self.steps >= self.next_step or now() >= self.deadline:
            if os.getpid() != self.pid:
                raise RuntimeError("call tick() in the process that run(tick) was called in, not in a child")
            with self.lock:
                self.pause()
                # An order with no time to work asks for the same sample again.
                while not self.deadline:
                    self.pause()

    def pause(self) -> None:
        paused = now()
        values = self.gauges() if self.gauges else {}
        gauges = {str(name): str(float(value)) for name, value in values.items()}
        message = dict(self.reading(), event="sample", step=int(self.steps), gauges=gauges)
        self.link.send(dict(message, spent=now() - paused))
        order = self.link.receive()
        if not order:
            os._exit(0)
        self.next_step, seconds, self.collection = int(order[0]), float(order[1]), int(order[2])
        self.searches = int(order[3])
        self.deadline = seconds and now() + seconds


def _load(path: str, as_main: bool) -> ModuleType:
    name, extension = os.path.splitext(os.path.basename(path))
    if as_main:
        name = "__main__"
    elif extension != ".py" or "." in name or name in sys.modules:
        # Spawned children cannot import it by name; under this name they load it by path.
        name = "__mp_main__"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = path
    if name == "__mp_main__":
        sys.modules["__main__"] = module
    with open(path, "rb") as script:
        code = compile(script.read(), path, "exec")
    exec(code, module.__dict__)
    return module


def _run_module(name: str) -> None:
    import runpy
    from importlib.util import find_spec

    if find_spec(name) is None:
        raise leakbisect_errors.Failure(f"ModuleNotFoundError: No module named {name!r}")
    sys.modules["__main__"] = ModuleType("__main__")
    # What `python -m` itself calls. The public functions let go of the module's globals as it ends.
    runpy._run_module_as_main(name)  # type: ignore[attr-defined]


def _run_script(form: str, entry: str) -> None:
    try:
        if form == "notebook":
            import leakbisect_notebook

            leakbisect_notebook.run(entry)
        elif form == "module":
            _run_module(entry)
        else:
            _load(entry, as_main=True)
    except SystemExit as raised:
        if raised.code not in (None, 0) or os.getpid() != _OWN_PID:
            raise
    _join_threads_and_children()


def _is_idle_executor(thread: "Any") -> bool:
    """Whether it is an executor's thread with no work. Python would end it at exit, but the next round may need it."""
    if hasattr(thread, "pending_work_items"):  # it manages a pool of processes
        return not thread.pending_work_items
    queue = getattr(sys.modules.get("concurrent.futures.thread"), "_threads_queues", {}).get(thread)
    frame, calls = sys._current_frames().get(thread.ident), []
    while frame:
        calls.append((os.path.basename(frame.f_code.co_filename), frame.f_code.co_name))
        frame = frame.f_back
    return queue is not None and queue.empty() and ("thread.py", "run") not in calls


def _join_threads_and_children() -> None:
    """Waits as the interpreter does once a script has ended."""
    threading, multiprocessing = sys.modules.get("threading"), sys.modules.get("multiprocessing")
    threads = [each for each in threading.enumerate() if each is not threading.current_thread()] if threading else []
    for thread in threads:
        while not thread.daemon and thread.is_alive() and not _is_idle_executor(thread):
            thread.join(0.02)
    pooled = {pid for thread in threads if hasattr(thread, "pending_work_items") for pid in thread.processes}
    for child in multiprocessing.active_children() if multiprocessing else []:
        if not (child.daemon or child.pid in pooled):
            child.join()


def _drive_script(form: str, entry: str, link: leakbisect_agent.Link) -> None:
    """Runs a script once, then for ever if the harness asks, with new globals and the same modules."""
    arguments, import_path, folder = list(sys.argv), list(sys.path), os.getcwd()
    leakbisect_agent.serve_in_background()
    _run_script(form, entry)
    if os.getpid() != _OWN_PID or not report_end(link, leakbisect_agent.last_reading()):
        return
    while os.getpid() == _OWN_PID:
        # A library may hold one of the script's functions, and through it all of its data.
        vars(sys.modules["__main__"]).clear()
        leakbisect_agent.state.rounds += 1
        leakbisect_agent.poll_heap()
        sys.argv[:] = arguments
        sys.path[:] = import_path
        os.chdir(folder)
        _run_script(form, entry)


def drive_steps(form: str, path: str, pacer: Pacer) -> None:
    """Loads a script, and calls its `run(tick)` once or its `step()` for ever."""
    module = _load(path, as_main=False)
    pacer.gauges = getattr(module, "gauges", None)
    if form == "run":
        outcome = module.run(pacer.tick)
        if isinstance(outcome, CoroutineType):
            import asyncio

            asyncio.new_event_loop().run_until_complete(outcome)
        return
    step, tick = module.step, pacer.tick
    if form == "async step":
        import asyncio

        async def loop() -> None:
            while True:
                await step()
                tick()

        asyncio.new_event_loop().run_until_complete(loop())
    pacer.repeat(step)


def _exec_command(words: "list[str]") -> None:
    """Replaces this process by the command. If that is Python, sitecustomize gives it an agent."""
    import signal

    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = sys.executable if words[0] in ("python", "python3") else words[0]
    try:
        os.execvp(program, [program, *words[1:]])
    except OSError as error:
        text = "cannot start {}: {}; a script needs a `#!` line that names a program, and Unix line ends"
        raise leakbisect_errors.Failure(text.format(words[0], error.strerror)) from None


def _drive_tests(form: str, link: leakbisect_agent.Link) -> None:
    """The first word may choose among the tests, by the checksums of their ids."""
    wanted = set(sys.argv.pop(0)[len("--only=") :].split(",")) if sys.argv[0].startswith("--only=") else set()
    if form == "suite":
        import leakbisect_sweep

        leakbisect_sweep.sweep(sys.argv, wanted, link)
    else:
        import leakbisect_pytest

        leakbisect_pytest.run_as_workload(sys.argv, wanted, link, Pacer(link).repeat)


def _drive(form: str, entry: str, link: leakbisect_agent.Link) -> None:
    if form == "command":
        _exec_command(sys.argv)
    elif form in ("test", "suite"):
        _drive_tests(form, link)
    elif form in ("script", "module", "notebook"):
        _drive_script(form, entry, link)
    else:
        drive_steps(form, entry, Pacer(link))


def _start_with_client(form: str, options: "list[str]", words: "list[str]") -> None:
    """Starts a server's client, and then execs the server. In that order, the harness never measures the client."""
    client = [sys.executable, os.path.join(os.path.dirname(_OWN_FILE), "leakbisect_client.py"), *options]
    import subprocess

    subprocess.run(client, env=dict(os.environ, _LEAKBISECT_CLIENT="1"), check=True)
    os.execve(sys.executable, [sys.executable, _OWN_FILE, form, *words], dict(os.environ, _LEAKBISECT_MAIN="1"))


def set_script_folder(folder: str) -> None:
    """Sets `sys.path[0]` as Python does, unless PYTHONSAFEPATH forbids it."""
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = folder


def _print_and_describe(error: BaseException) -> str:
    """Prints the workload's traceback without our frames, and returns its last line."""
    import traceback

    if isinstance(error, leakbisect_errors.Failure):
        return str(error)[:2000]
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(os.path.dirname(_OWN_FILE)):
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)
    return f"{type(error).__name__}: {error}"[:2000]


def error_of(work: "Callable[[], None]") -> "str | None":
    """Runs `work`, and describes how it failed. In a forked child, the exception is passed on."""
    pid = os.getpid()
    try:
        work()
    except BaseException as raised:
        if os.getpid() != pid:
            raise
        if not (isinstance(raised, SystemExit) and raised.code in (None, 0)):
            return _print_and_describe(raised)
    return None


def report_end(link: leakbisect_agent.Link, last_reading: "dict[str, object]", error: "str | None" = None) -> bool:
    """Reports that the workload has ended, and returns whether the harness wants another round."""
    for stream in (sys.stdout, sys.stderr):
        if not stream.closed:
            stream.flush()
    link.send(dict(last_reading, event="ended", error=error))
    return bool(link.receive())


def main() -> None:
    form, entry = sys.argv[1:3]
    if entry.startswith("--url="):
        _start_with_client(form, sys.argv[2:5], sys.argv[5:])
    sys.argv = sys.argv[2:]
    set_script_folder(os.getcwd() if form in ("module", "test", "suite") else os.path.dirname(entry))
    faulthandler.enable()
    link = leakbisect_agent.Link("main")
    error = error_of(lambda: _drive(form, entry, link))
    if os.getpid() == _OWN_PID:
        report_end(link, {"errors": leakbisect_errors.report()}, error)
        os._exit(0)


_OWN_PID = os.getpid()
_OWN_FILE = main.__code__.co_filename

if __name__ == "__main__":
    # The script may take over the name __main__, and this module must outlive that.
    sys.modules["leakbisect_runner"] = sys.modules["__main__"]
    main()
