"""Shapes that have a ceiling, though most of them grow for a while."""

from collections.abc import Callable

from .parts import KIB, LIBC, MIB, ROUND_TRIP_SECONDS, Body, Draw, code, in_descendant


def _item(draw: Draw, count: int) -> int:
    """A size at which this many items take 1 to 100 MiB, where single items stay plausible."""
    return min(max(draw.between(MIB, 100 * MIB) // count, 16), 256 * KIB)


def steady(draw: Draw) -> Body:
    return Body(f"""
        import json

        document = {{f"key-{{index}}": [index, "value"] for index in range({draw.between(2, 100)})}}

        def work(n):
            json.loads(json.dumps(document))
    """)


def lru_cache(draw: Draw, overhead: float = 0) -> Body:
    entries = draw.within(0.02, 0.6, overhead)
    return Body(f"""
        import functools

        length = {_item(draw, entries)}

        @functools.lru_cache(maxsize={entries})
        def work(n):
            return b"x" * length
    """)


def cache_in_child(draw: Draw) -> Body:
    return in_descendant(lru_cache(draw, ROUND_TRIP_SECONDS), draw.random.choice(["fork", "spawn"]))


def memo_of_random_keys(draw: Draw) -> Body:
    """It fills ever more slowly, and is 99% full after five times as many steps as it has keys."""
    keys = draw.within(0.01, 0.15)
    return Body(f"""
        import random

        memo, length, keys = {{}}, {_item(draw, keys)}, random.Random({draw.random.getrandbits(32)})

        def work(n):
            key = keys.randrange({keys})
            if key not in memo:
                memo[key] = b"x" * length
    """)


def ring_buffer(draw: Draw) -> Body:
    entries = draw.within(0.02, 0.6)
    return Body(f"""
        import collections

        ring, length = collections.deque(maxlen={entries}), {_item(draw, entries)}

        def work(n):
            ring.append((n, b"x" * length))
    """)


def _lazy_rows(rows: int, row: int, arrays: int) -> Body:
    """calloc, as numpy.zeros uses it: pages become resident only when they are written."""
    source = f"""
        arrays = [calloc({rows}, {row}) for _ in range({arrays})]

        def work(n):
            for array in arrays:
                ctypes.memset(array + n % {rows} * {row}, 1, {row})
    """
    return Body(code(LIBC, source))


def lazy_array(draw: Draw) -> Body:
    rows = draw.within(0.05, 0.6)
    return _lazy_rows(rows, _item(draw, rows), 1)


def lazy_replay_buffer(draw: Draw) -> Body:
    """The run ends long before it is full."""
    arrays = draw.random.randint(1, 5)
    return _lazy_rows(draw.steps * draw.between(3, 10), draw.rate(64, 16 * KIB, 0.5 / arrays), arrays)


def lazy_mapping(draw: Draw) -> Body:
    """A store of fixed size, mapped at the start, that may or may not fill within the run."""
    row, rows = draw.rate(256, 16 * KIB, 0.5), draw.between(draw.steps / 8, draw.steps * 8)
    return Body(f"""
        import mmap

        store = mmap.mmap(-1, {rows * row}, mmap.{draw.random.choice(["MAP_PRIVATE", "MAP_SHARED"])})
        row = b"x" * {row}

        def work(n):
            start = n % {rows} * {row}
            store[start : start + {row}] = row
    """)


def copy_on_write(draw: Draw) -> Body:
    """A forked data loader reads its parent's objects, and each reference count dirties a page."""
    items = draw.between(draw.steps / 8, draw.steps * 2)
    dataset = f"""
        import multiprocessing

        length = {_item(draw, items)}
        dataset = [b"x" * length for _ in range({items})]
    """
    reader = Body(f"""
        def work(n):
            return len(dataset[n % {items}])
    """)
    return Body(code(dataset, in_descendant(reader, "fork").code))


def mapped_file(draw: Draw) -> Body:
    size = draw.between(16 * MIB, 200 * MIB)
    return Body(f"""
        import mmap, tempfile

        file = tempfile.TemporaryFile()
        file.truncate({size})
        view = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

        def work(n):
            return view[n * {draw.between(size / draw.steps / 2, 8 * size / draw.steps)} % {size}]
    """)


def recycled_workers(draw: Draw) -> Body:
    """Workers that keep everything, and are replaced after a number of tasks."""
    # A pool passes each task through three threads and two pipes.
    workers = draw.random.randint(1, 3)
    tasks = max(draw.within(1 / 40, 1 / 5, 3 * ROUND_TRIP_SECONDS) // workers, 10)
    return Body(f"""
        import multiprocessing

        kept, length = [], {_item(draw, tasks * workers)}

        def task():
            kept.append(b"x" * length)

        pool = multiprocessing.get_context("fork").Pool({workers}, maxtasksperchild={tasks})

        def work(n):
            pool.apply(task)
    """)


def allocator_jitter(draw: Draw) -> Body:
    """A fixed number of blocks whose sizes keep changing, which fragments the heap."""
    slots = draw.between(20, 2000)
    return Body(f"""
        import random

        sizes = random.Random({draw.random.getrandbits(32)})

        def block():
            return b"x" * int(2 ** sizes.uniform(4, {draw.random.randint(12, 18)}))

        blocks = [block() for _ in range({slots})]

        def work(n):
            blocks[sizes.randrange({slots})] = block()
    """)


def periodic_flush(draw: Draw) -> Body:
    period = draw.within(1 / 100, 1 / 3)
    return Body(f"""
        batch, length = [], {_item(draw, period)}

        def work(n):
            batch.append(b"x" * length)
            if n % {period} == 0:
                batch.clear()
    """)


def cyclic_garbage(draw: Draw) -> Body:
    """Cycles that live long enough to reach an old generation, and wait there the longer, the larger the heap."""
    return Body(f"""
        import collections

        heap = [[] for _ in range({draw.between(1000, 300_000)})]
        recent, length = collections.deque(maxlen={draw.between(1, 500)}), {draw.rate(100, 16 * KIB)}

        def work(n):
            node = {{"payload": b"x" * length}}
            node["self"] = node
            recent.append(node)
    """)


def connection_pool(draw: Draw) -> Body:
    size = draw.between(8, 200)
    return Body(f"""
        import collections, os

        pool = collections.deque()

        def work(n):
            if n % {max(draw.within(0.02, 0.5) // size, 1)} == 0:
                pool.append(os.open(os.devnull, os.O_RDONLY))
                if len(pool) > {size}:
                    os.close(pool.popleft())
    """)


def thread_pool(draw: Draw) -> Body:
    size = draw.between(4, 64)
    return Body(f"""
        import concurrent.futures, time

        pool = concurrent.futures.ThreadPoolExecutor({size})

        def work(n):
            if n % {draw.period(20, 100)} == 0:
                list(pool.map(time.sleep, [0.001] * (1 + n % {size})))
    """)


SHAPES: tuple[Callable[[Draw], Body], ...] = (
    *(steady, lru_cache, cache_in_child, memo_of_random_keys, ring_buffer, lazy_array, lazy_replay_buffer),
    *(lazy_mapping, copy_on_write, mapped_file, recycled_workers, allocator_jitter, periodic_flush, cyclic_garbage),
    *(connection_pool, thread_pool),
)
