"""Drives a workload inside the environment under test: `runner FORM SCRIPT [ARGUMENT...]`.

Standard library only, Python 3.6 and later.
"""

import faulthandler
import os
import sys
from _thread import allocate_lock
from time import monotonic
from types import CoroutineType, ModuleType

import leakbisect_agent
import leakbisect_errors


class Pacer:
    """Counts steps, and stops for a sample where the harness asked for one."""

    def __init__(self, link: leakbisect_agent.Link, module: ModuleType) -> None:
        self.link = link
        self.gauges = getattr(module, "gauges", None)
        self.pid = os.getpid()
        self.lock = allocate_lock()
        self.steps = self.next_step = 0
        self.deadline = 0.0
        self.collection, self.searches = leakbisect_agent.ROUTINE_COLLECTION, 1

    def tick(self, count: int = 1) -> None:
        self.steps += count
        if self.steps >= self.next_step or monotonic() >= self.deadline:
            if os.getpid() != self.pid:
                raise RuntimeError("call tick() in the process that run(tick) was called in, not in a child")
            with self.lock:
                self.pause()
                # An order with no time to work asks for the same sample again.
                while not self.deadline:
                    self.pause()

    def pause(self) -> None:
        paused = monotonic()
        values = self.gauges() if self.gauges else {}
        gauges = {str(name): str(float(value)) for name, value in values.items()}
        reading = leakbisect_agent.reading(self.collection, self.searches)
        message = dict(reading, event="sample", step=int(self.steps), gauges=gauges)
        self.link.send(dict(message, spent=monotonic() - paused))
        order = self.link.receive()
        if not order:
            os._exit(0)
        self.next_step, seconds, self.collection = int(order[0]), float(order[1]), int(order[2])
        self.searches = int(order[3])
        self.deadline = seconds and monotonic() + seconds


def load(path: str, as_main: bool) -> ModuleType:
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


def run_script(path: str) -> None:
    try:
        load(path, as_main=True)
    except SystemExit as raised:
        if raised.code not in (None, 0) or os.getpid() != OWN_PID:
            raise
    # Like the interpreter, wait for what the script left running.
    threading = sys.modules.get("threading")
    for thread in threading.enumerate() if threading else []:
        if not thread.daemon and thread is not threading.current_thread():  # type: ignore[union-attr]
            thread.join()
    multiprocessing = sys.modules.get("multiprocessing")
    for child in multiprocessing.active_children() if multiprocessing else []:
        if not child.daemon:
            child.join()


def drive_script(path: str, link: leakbisect_agent.Link) -> None:
    """Once, and then for good if the harness asks. Each round starts with new globals and the same modules."""
    arguments, import_path, folder = list(sys.argv), list(sys.path), os.getcwd()
    leakbisect_agent.serve_in_background()
    run_script(path)
    if os.getpid() != OWN_PID or not say_ended(link, leakbisect_agent.reading()):
        return
    while os.getpid() == OWN_PID:
        # A library may hold one of the script's functions, and through it all of its data.
        vars(sys.modules["__main__"]).clear()
        leakbisect_agent.books.rounds += 1
        leakbisect_agent.glance()
        sys.argv[:] = arguments
        sys.path[:] = import_path
        os.chdir(folder)
        run_script(path)


def drive(form: str, path: str, link: leakbisect_agent.Link) -> None:
    if form == "script":
        drive_script(path, link)
        return
    module = load(path, as_main=False)
    pacer = Pacer(link, module)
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
    tick(0)
    while True:
        step()
        tick()


def describe(error: BaseException) -> str:
    """Print the workload's traceback without our frames, and return its last line."""
    import traceback

    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename == OWN_FILE:
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)
    return "{}: {}".format(type(error).__name__, error)[:2000]


def say_ended(link: leakbisect_agent.Link, last_reading: "dict[str, object]", error: "str | None" = None) -> bool:
    """Whether the harness wants more."""
    for stream in (sys.stdout, sys.stderr):
        if not stream.closed:
            stream.flush()
    link.send(dict(last_reading, event="ended", error=error))
    return bool(link.receive())


def main() -> None:
    form, path = sys.argv[1:3]
    sys.argv = sys.argv[2:]
    sys.path[0] = os.path.dirname(path)
    faulthandler.enable()
    link = leakbisect_agent.Link("main")
    error = None
    try:
        drive(form, path, link)
    except BaseException as raised:
        if os.getpid() != OWN_PID:
            raise
        if not (isinstance(raised, SystemExit) and raised.code in (None, 0)):
            error = describe(raised)
    if os.getpid() == OWN_PID:
        say_ended(link, {"errors": leakbisect_errors.report()}, error)
        os._exit(0)


OWN_PID = os.getpid()
OWN_FILE = main.__code__.co_filename

if __name__ == "__main__":
    # The script may take over the name __main__, and this module must outlive that.
    sys.modules["leakbisect_runner"] = sys.modules["__main__"]
    main()
