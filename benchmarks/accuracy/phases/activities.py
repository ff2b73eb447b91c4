"""What a program with phases can do. Each generated script begins with this file, so it imports nothing of ours.

An activity is a generator. It does one step's work, and yields the seconds by which that step runs over. It holds its
memory for as long as it lives, and the program ends when one of its activities does.
"""

import collections
import ctypes
import itertools
import json
import mmap
import multiprocessing
import os
import random
import threading
import time
from collections.abc import Callable, Iterator

Activity = Iterator[float]
SHORTEST_SLEEP = 0.01


def paced(steps_per_second: float, *activities: Activity) -> Iterator[None]:
    """Keeps to a timetable and catches up when behind, so that busy cores change neither the phases nor the rates."""
    due = time.monotonic()
    for delays in zip(*activities, strict=False):
        due += 1 / steps_per_second + sum(delays)
        if (ahead := due - time.monotonic()) > SHORTEST_SLEEP:
            time.sleep(ahead)
        yield


def rests(steps: int | None = None) -> Activity:
    return itertools.repeat(0) if steps is None else itertools.repeat(0, steps)


def blocks(seconds: float) -> Activity:
    yield seconds
    yield from rests()


def after(steps: int, activity: Activity) -> Activity:
    yield from rests(steps)
    yield from activity


def until(steps: int, activity: Activity) -> Activity:
    yield from itertools.islice(activity, steps)
    yield from rests()


def dropped_after(steps: int, activity: Activity) -> Activity:
    yield from itertools.islice(activity, steps)
    del activity
    yield from rests()


def in_turns(busy: int, quiet: int, activity: Activity) -> Activity:
    while True:
        yield from itertools.islice(activity, busy)
        yield from rests(quiet)


def in_thread(worker: Callable[[], None]) -> Activity:
    threading.Thread(target=worker, daemon=True).start()
    yield from rests()


def in_child(method: str, worker: Callable[[], None]) -> Activity:
    multiprocessing.get_context(method).Process(target=worker, daemon=True).start()
    yield from rests()


def computes(every: int, keys: int) -> Activity:
    document = {f"key-{index}": [index, "value"] for index in range(keys)}
    while True:
        json.loads(json.dumps(document))
        yield from rests(every)


def allocates(length: int) -> Activity:
    _held = b"x" * length
    yield from rests()


def keeps(every: int, length: int) -> Activity:
    kept = []
    while True:
        kept.append(b"x" * length)
        yield from rests(every)


def keeps_natively(every: int, length: int) -> Activity:
    malloc = ctypes.CDLL(None).malloc
    malloc.restype, malloc.argtypes = ctypes.c_void_p, [ctypes.c_size_t]
    while True:
        ctypes.memset(malloc(length), 1, length)
        yield from rests(every)


def keeps_less_and_less(every: int, length: int, steps: int) -> Activity:
    kept = []
    for done in range(0, steps, every):
        kept.append(b"x" * int(length * (1 - done / steps)))
        yield from rests(every)
    yield from rests()


def keeps_the_last(every: int, length: int, entries: int) -> Activity:
    cache: collections.OrderedDict[int, bytes] = collections.OrderedDict()
    for key in itertools.count():
        # The oldest goes first. Otherwise glibc's heap grows by one more entry, as late as the second round.
        if len(cache) == entries:
            cache.popitem(last=False)
        cache[key] = b"x" * length
        yield from rests(every)


def memoizes(every: int, length: int, keys: int, seed: int) -> Activity:
    memo, chance = {}, random.Random(seed)
    while True:
        if (key := chance.randrange(keys)) not in memo:
            memo[key] = b"x" * length
        yield from rests(every)


def expires(every: int, length: int, lifetime: int, sweep: int, seed: int) -> Activity:
    entries: collections.deque[tuple[int, bytes]] = collections.deque()
    chance = random.Random(seed)
    for now in itertools.count():
        if now % every == 0:
            entries.append((now + lifetime, b"x" * int(length * chance.uniform(0.5, 1.5))))
        while now % sweep == 0 and entries and entries[0][0] <= now:
            entries.popleft()
        yield 0


def fills_a_ring(every: int, length: int, rows: int) -> Activity:
    """Like an array of zeros, its pages become resident only when they are written."""
    ring, row = mmap.mmap(-1, rows * length, mmap.MAP_PRIVATE), b"x" * length
    for written in itertools.count():
        start = written % rows * length
        ring[start : start + length] = row
        yield from rests(every)


def buffers_an_epoch(every: int, length: int, epoch: int) -> Activity:
    while True:
        yield from itertools.islice(keeps(every, length), epoch)


def falls_behind(every: int, length: int, backlog: int) -> Activity:
    """A queue that builds up once, and then drains as slowly."""
    queue: collections.deque[bytes] = collections.deque()
    for _ in range(backlog):
        queue.append(b"x" * length)
        yield from rests(every)
    while queue:
        queue.popleft()
        yield from rests(every)
    yield from rests()


def holds_temporaries(every: int, longest: int, seed: int) -> Activity:
    chance = random.Random(seed)
    while True:
        _held = b"x" * chance.randint(1, longest)
        yield from rests(every)
        del _held


def evaluates(period: int, jitter: int, seconds: float, peak: int, length: int, seed: int) -> Activity:
    """Once in each period, up to `jitter` steps early. It needs up to `peak` for a while, and keeps `length`."""
    kept, chance = [], random.Random(seed)
    while True:
        early = chance.randint(0, jitter)
        yield from rests(period - early - 1)
        _held = b"x" * int(peak * chance.uniform(0.6, 1))
        yield seconds
        del _held
        if length:
            kept.append(b"x" * length)
        yield from rests(early)


def opens_files(every: int, count: int) -> Activity:
    while True:
        for _ in range(count):
            os.open(os.devnull, os.O_RDONLY)
        yield from rests(every)
