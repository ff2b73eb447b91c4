"""Each shape defines `work(n)` for step n. `draw.steps` is about how many a run holds."""

from collections.abc import Callable

from ..parts import KIB, LIBC, MIB, Body, Draw, code, in_descendant, kept_bytes_cost

Shape = Callable[[Draw], Body]


def _item(draw: Draw) -> int:
    """A size at which a run's items take 8 to 150 MiB."""
    return draw.between(8 * MIB, 150 * MIB) // draw.steps


def _capacity(draw: Draw) -> int:
    """The run ends long before it is reached."""
    return draw.steps * draw.between(2, 200)


def ring_with_maxlen(draw: Draw) -> Body:
    return Body(f"""
        import collections, random

        class Agent:
            def __init__(self):
                self.memory = collections.deque(maxlen={_capacity(draw)})

        agent, length = Agent(), {_item(draw)}

        def work(n):
            agent.memory.append((n, b"x" * random.randint(length // 2, length), {{"reward": n / 2}}))
    """)


def memoised(draw: Draw) -> Body:
    return Body(f"""
        import functools

        length = {_item(draw)}

        @functools.lru_cache(maxsize={_capacity(draw)})
        def work(n):
            return str(n) + "x" * length
    """)


def evicting_mapping(draw: Draw) -> Body:
    return Body(f"""
        import collections

        class Recent(collections.UserDict):
            def __init__(self, max_entries):
                super().__init__()
                self.max_entries = max_entries

            def __setitem__(self, key, value):
                self.data[key] = value
                while len(self.data) > self.max_entries:
                    del self.data[next(iter(self.data))]

        recent, length = Recent({_capacity(draw)}), {_item(draw)}

        def work(n):
            recent[f"key {{n}}"] = b"x" * length
    """)


def _ring(draw: Draw, capacity: int, length: int, overwrites: bool = True) -> str:
    name = draw.random.choice(["capacity", "_maxsize", "buffer_size", "max_len"])
    return f"""
        class Replay:
            def __init__(self):
                self.{name}, self.storage, self.added = {capacity}, [], 0

            def add(self, item):
                if len(self.storage) < self.{name} or {not overwrites}:
                    self.storage.append(item)
                else:
                    self.storage[self.added % self.{name}] = item
                self.added += 1

        replay, length = Replay(), {length}

        def work(n):
            replay.add(b"x" * length)
    """


def written_by_hand(draw: Draw) -> Body:
    return Body(_ring(draw, _capacity(draw), _item(draw)))


def ring_in_a_child(draw: Draw) -> Body:
    return in_descendant(ring_with_maxlen(draw), "fork")


def _readers(draw: Draw, epochs: bool) -> Body:
    count = draw.between(300_000, 900_000)
    item = draw.random.choice(['f"images/{number:012d}.jpg" * 4', '[number / 2, f"label {number}"]'])
    return Body(f"""
        import multiprocessing, random

        data, pool = [{item} for number in range({count})], None

        def read(indexes):
            return sum(len(data[index]) for index in indexes)

        def work(n):
            global pool
            if pool is None or ({epochs} and n % {draw.steps // draw.random.randint(3, 6)} == 0):
                if pool:
                    pool.terminate()
                pool = multiprocessing.get_context("fork").Pool({draw.random.randint(1, 3)})
            pool.apply(read, (random.sample(range({count}), {draw.between(30_000, 200_000) // draw.steps + 1}),))
    """)


def lasting_readers(draw: Draw) -> Body:
    return _readers(draw, epochs=False)


def readers_for_each_epoch(draw: Draw) -> Body:
    return _readers(draw, epochs=True)


def thread_arenas(draw: Draw) -> Body:
    """Each thread in turn leaves one block on top of all that it freed."""
    threads = draw.random.randint(6, 14)
    return Body(f"""
        from concurrent.futures import ThreadPoolExecutor

        threads, results = [ThreadPoolExecutor(1) for _ in range({threads})], []

        def handle():
            pieces = [bytearray(b"x") * 50_000 for _ in range({draw.between(100, 400)})]
            results.append(bytearray(70_000))

        def work(n):
            turn, rest = divmod(n, {int(draw.steps * draw.random.uniform(0.2, 0.6)) // threads})
            if turn < len(threads) and rest == 1:
                threads[turn].submit(handle).result()
    """)


def sparse_survivors(draw: Draw) -> Body:
    """One object in each batch outlives it, and no later batch has objects of that size to fill the gaps with."""
    return Body(f"""
        survivors = []

        def work(n):
            turn, rest = divmod(n, {int(draw.steps * draw.random.uniform(0.2, 0.6)) // 24})
            if turn < 24 and rest == 1:
                batch = [bytes(64 + 16 * turn) for _ in range({draw.between(2 * MIB, 8 * MIB)} // (97 + 16 * turn))]
                survivors.append(batch[:: 8000 // (97 + 16 * turn)])
    """)


def old_cycles(draw: Draw) -> Body:
    return Body(f"""
        import collections

        heap = [[] for _ in range({draw.between(100_000, 400_000)})]
        recent, length = collections.deque(maxlen={draw.between(1000, 2000)}), {draw.between(2 * KIB, 8 * KIB)}

        def work(n):
            for _ in range({max(60_000 // draw.steps, 1)}):
                node = {{"payload": b"x" * length}}
                node["self"] = node
                recent.append(node)
    """)


def _pool(draw: Draw, length: int, tasks: int | None, workers: int) -> str:
    return f"""
        import multiprocessing

        kept, length, pool = [], {length}, None

        def task():
            kept.append(b"x" * length)

        def work(n):
            global pool
            pool = pool or multiprocessing.get_context("fork").Pool({workers}, maxtasksperchild={tasks})
            pool.apply(task)
    """


def replaced_workers(draw: Draw) -> Body:
    workers = draw.random.randint(1, 3)
    tasks = draw.steps // draw.between(6, 60) // workers
    return Body(_pool(draw, draw.between(2 * MIB, 40 * MIB) // tasks, tasks, workers))


def _and_a_leak(buffer: Body, length: int) -> Body:
    leak = f"""
        fill, leaked, extra = work, [], {length}

        def work(n):
            fill(n)
            leaked.append(b"x" * extra)
    """
    return Body(code(buffer.code, leak), kept_bytes_cost(length))


def leak_beside_a_buffer(draw: Draw) -> Body:
    buffer = draw.random.choice([ring_with_maxlen, memoised, evicting_mapping, written_by_hand])
    return _and_a_leak(buffer(draw), _item(draw) // draw.between(1, 8))


def leak_beside_readers(draw: Draw) -> Body:
    return _and_a_leak(lasting_readers(draw), draw.between(100, 2000))


def outgrown_capacity(draw: Draw) -> Body:
    length = _item(draw)
    return Body(_ring(draw, draw.within(0.05, 0.8), length, overwrites=False), kept_bytes_cost(length))


def items_kept_twice(draw: Draw) -> Body:
    length = _item(draw)
    source = f"""
        import collections

        ring, history, length = collections.deque(maxlen={_capacity(draw)}), [], {length}

        def work(n):
            ring.append(b"x" * length)
            history.append(ring[-1])
    """
    return Body(source, kept_bytes_cost(length))


def buffer_for_each_session(draw: Draw) -> Body:
    length = _item(draw)
    source = f"""
        import collections

        sessions, length = collections.defaultdict(lambda: collections.deque(maxlen={_capacity(draw)})), {length}

        def work(n):
            sessions[n // {draw.steps // draw.between(8, 400)}].append(b"x" * length)
    """
    return Body(source, kept_bytes_cost(length))


def lasting_worker(draw: Draw) -> Body:
    length = _item(draw)
    return Body(_pool(draw, length, None, 1), kept_bytes_cost(length))


def raw_mappings(draw: Draw) -> Body:
    every = draw.between(1, 10)
    source = f"""
        def work(n):
            if n % {every} == 0:
                ctypes.memset(libc.mmap(None, 8192, 3, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0), 1, 8192)
    """
    return Body(code(LIBC, source), 8192 / every)


SHAPES: dict[str | None, tuple[Shape, ...]] = {
    "buffer": (ring_with_maxlen, memoised, evicting_mapping, written_by_hand, ring_in_a_child),
    "copy-on-write": (lasting_readers, readers_for_each_epoch),
    "fragmentation": (thread_arenas, sparse_survivors),
    "garbage": (old_cycles,),
    "recycled workers": (replaced_workers,),
    None: (
        *(leak_beside_a_buffer, leak_beside_readers, outgrown_capacity, items_kept_twice, buffer_for_each_session),
        *(lasting_worker, raw_mappings),
    ),
}
"""By cause. Those with none are leaks."""
