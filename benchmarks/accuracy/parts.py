"""What the shapes are made of: random draws that fit the budget, allocator arithmetic, and shared code."""

import math
import random
from dataclasses import dataclass
from textwrap import dedent, indent

KIB, MIB, PAGE = 1 << 10, 1 << 20, 4096
_MOST_LEAKED = 360 * MIB
_MOST_STEPS_OF_RIVALS = 4000
_LOOP_SECONDS = 5e-6
ROUND_TRIP_SECONDS = 200e-6
"""What a step loses to a pipe when the cores are busy."""


@dataclass(frozen=True)
class Body:
    """Module-level code that defines `work(n)` for step n, and what it leaks per step if that is known."""

    code: str
    rate: float | None = None
    resource: str | None = "memory"
    """None where several resources leak together."""


@dataclass(frozen=True)
class Draw:
    random: random.Random
    cost: float
    """The least processor time of a step, in seconds."""
    budget: float

    @property
    def steps(self) -> int:
        """The most steps that fit the budget."""
        return max(int(self.budget / self.cost), 1)

    def between(self, low: float, high: float) -> int:
        """Uniform in the logarithm. Where the bounds cross, `high` wins, since it guards memory."""
        return max(round(math.exp(self.random.uniform(math.log(min(low, high)), math.log(high)))), 1)

    def rate(self, low: int, high: int, share: float = 1) -> int:
        """Bytes per step that stay within `share` of the memory allowance."""
        return self.between(low, min(high, share * _MOST_LEAKED / max(self.steps, _MOST_STEPS_OF_RIVALS)))

    def within(self, low: float, high: float, overhead: float = 0) -> int:
        """A step between these shares of a run on busy cores, which goes half as fast."""
        steps = self.budget / (self.cost + _LOOP_SECONDS + overhead) / 2
        return max(round(self.random.uniform(low, high) * steps), 1)

    def period(self, fewest: int, most: int) -> int:
        """Steps between events that happen this many times in a run on idle cores."""
        return math.ceil(self.steps / self.between(fewest, most))


def malloc_cost(size: int) -> int:
    """glibc adds a word and rounds up to 16 bytes."""
    return max(32, (size + 8 + 15) // 16 * 16)


def kept_bytes_cost(length: int) -> int:
    """A bytes object in a list: its header, pymalloc's or malloc's rounding, and the list's pointer."""
    size = length + 33
    return 8 + ((size + 15) // 16 * 16 if size <= 512 else malloc_cost(size))


def code(*pieces: str) -> str:
    return "\n\n".join(dedent(piece).strip("\n").rstrip() for piece in pieces)


LIBC = """
    import ctypes, mmap

    libc = ctypes.CDLL(None)
    # These reach malloc as a C extension does. A direct call would go around Memray's hooks.
    malloc, calloc = ctypes.pythonapi.PyMem_RawMalloc, ctypes.pythonapi.PyMem_RawCalloc
    malloc.restype = calloc.restype = libc.mmap.restype = ctypes.c_void_p
    malloc.argtypes = [ctypes.c_size_t]
    calloc.argtypes = [ctypes.c_size_t, ctypes.c_size_t]
    libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long]
"""


def in_descendant(body: Body, *methods: str) -> Body:
    """Move the work down a chain of workers, started by these methods, that answer in step with the parent."""
    job = f"def make_job():\n{indent(code(body.code), '    ')}\n    return work"
    workers = f"""
        import multiprocessing

        def start(methods):
            context = multiprocessing.get_context(methods[0])
            ours, theirs = context.Pipe()
            context.Process(target=serve, args=(theirs, methods[1:])).start()
            ours.recv()

            def ask(n):
                ours.send(n)
                ours.recv()

            return ask

        def serve(pipe, methods):
            job = start(methods) if methods else make_job()
            while True:
                pipe.send(None)
                job(pipe.recv())

        if multiprocessing.current_process().name == "MainProcess":
            work = start({methods!r})
    """
    return Body(code(job, workers), body.rate, body.resource)
