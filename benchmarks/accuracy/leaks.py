"""Shapes that grow for as long as they run."""

import math
from collections.abc import Callable

from .parts import KIB, LIBC, MIB, PAGE, Body, Draw, code, in_descendant, kept_bytes_cost, malloc_cost

_MOST_MAPPINGS = 20_000


def _keep(length: int) -> Body:
    source = f"""
        kept, length = [], {length}

        def work(n):
            kept.append(b"x" * length)
    """
    return Body(source, kept_bytes_cost(length))


def objects(draw: Draw) -> Body:
    return _keep(draw.rate(100, 64 * KIB))


def small(draw: Draw) -> Body:
    """A few words per step, appended to one buffer."""
    length = draw.between(16, 96)
    source = f"""
        log = bytearray()

        def work(n):
            log.extend(b"x" * {length})
    """
    return Body(source, length)


def registry(draw: Draw) -> Body:
    """A dictionary under ever new keys. Its table grows in jumps, so the rate is not known."""
    return Body(f"""
        sessions, length = {{}}, {draw.rate(16, 2 * KIB, 0.5)}

        def work(n):
            sessions[f"session-{{n}}"] = [n, b"x" * length]
    """)


def forked_child(draw: Draw) -> Body:
    return in_descendant(objects(draw), "fork")


def spawned_child(draw: Draw) -> Body:
    return in_descendant(objects(draw), "spawn")


def grandchild(draw: Draw) -> Body:
    return in_descendant(objects(draw), *draw.random.choices(["fork", "spawn"], k=2))


def small_in_child(draw: Draw) -> Body:
    return in_descendant(_keep(draw.between(2, 100)), draw.random.choice(["fork", "spawn"]))


def native_malloc(draw: Draw) -> Body:
    size = draw.rate(24, 32 * KIB)
    source = f"""
        def work(n):
            ctypes.memset(malloc({size}), 1, {size})
    """
    return Body(code(LIBC, source), malloc_cost(size))


def _pages(draw: Draw) -> tuple[int, int]:
    """Whole pages, and the steps between them, within the kernel's limit on mappings."""
    rate = draw.rate(512, 32 * KIB)
    period = max(math.ceil(draw.steps / _MOST_MAPPINGS), math.ceil(PAGE / rate))
    return rate * period // PAGE * PAGE, period


def _mappings(draw: Draw, sharing: str) -> Body:
    size, period = _pages(draw)
    source = f"""
        def work(n):
            if n % {period} == 0:
                access = mmap.PROT_READ | mmap.PROT_WRITE
                ctypes.memset(libc.mmap(None, {size}, access, mmap.{sharing} | mmap.MAP_ANONYMOUS, -1, 0), 1, {size})
    """
    return Body(code(LIBC, source), size / period)


def raw_mappings(draw: Draw) -> Body:
    return _mappings(draw, "MAP_PRIVATE")


def shared_mappings(draw: Draw) -> Body:
    return _mappings(draw, "MAP_SHARED")


def shared_segments(draw: Draw) -> Body:
    """Named shared memory that is closed and never unlinked, so that no process holds it."""
    size, period = _pages(draw)
    source = f"""
        import os
        from pathlib import Path

        # Named after the script and its folder, so that whoever runs it can clean up.
        folder = Path("/dev/shm", "-".join(Path(__file__).parts[-2:]))
        folder.mkdir(exist_ok=True)
        payload = b"x" * {size}

        def work(n):
            if n % {period} == 0:
                with open(os.path.join(folder, str(n)), "wb") as segment:
                    segment.write(payload)
    """
    return Body(source, size / period)


def rare_and_large(draw: Draw) -> Body:
    """Such as an error path or a checkpoint that keeps a whole batch."""
    period = draw.within(1 / 60, 1 / 8)
    length = draw.between(MIB, min(16 * MIB, draw.rate(MIB, MIB) * period))
    source = f"""
        kept, length = [], {length}

        def work(n):
            if n % {period} == {draw.random.randrange(period)}:
                kept.append(b"x" * length)
    """
    return Body(source, length / period)


def doubling_stairs(draw: Draw) -> Body:
    """A vector that doubles when it is full. The rate depends on where the run ends."""
    return Body(f"""
        vector = bytearray(b"x") * {draw.between(4 * KIB, 64 * KIB)}

        def work(n):
            global vector
            if n * {draw.rate(64, 8 * KIB, 1 / 3)} > len(vector):
                vector = vector * 2
    """)


def under_a_sawtooth(draw: Draw) -> Body:
    period, length = draw.within(1 / 100, 1 / 8), draw.rate(64, 4 * KIB, 0.5)
    source = f"""
        kept, length = [], {length}
        batch, item = [], {draw.between(4 * length, min(50 * length, 100 * MIB / period))}

        def work(n):
            kept.append(b"x" * length)
            batch.append(b"x" * item)
            if n % {period} == 0:
                batch.clear()
    """
    return Body(source, kept_bytes_cost(length))


def behind_a_warm_up(draw: Draw) -> Body:
    steps, length = draw.within(0.03, 0.4), draw.rate(64, 4 * KIB, 0.5)
    source = f"""
        kept, length = [], {length}
        cache, item = [], {draw.between(4 * length, min(50 * length, 100 * MIB / steps))}

        def work(n):
            kept.append(b"x" * length)
            if n < {steps}:
                cache.append(b"x" * item)
    """
    return Body(source, kept_bytes_cost(length))


def slowing_down(draw: Draw) -> Body:
    """Each step looks through part of what was kept, as with listeners or a growing graph."""
    length = draw.rate(100, 16 * KIB)
    source = f"""
        kept, length = [], {length}

        def work(n):
            kept.append(b"x" * length)
            sum(map(len, kept[::{draw.between(1, 8)}]))
    """
    return Body(source, kept_bytes_cost(length))


def children_pile_up(draw: Draw) -> Body:
    source = f"""
        import os, signal

        length = {draw.between(64 * KIB, 2 * MIB)}

        def work(n):
            if n % {draw.period(24, 50)} == 0 and os.fork() == 0:
                state = b"x" * length
                while True:
                    signal.pause()
    """
    return Body(source, resource=None)


def descriptors(draw: Draw) -> Body:
    period = draw.period(100, 900)
    opener = draw.random.choice(["os.open(os.devnull, os.O_RDONLY)", "os.close(os.pipe()[0])"])
    source = f"""
        import os

        def work(n):
            if n % {period} == 0:
                {opener}
    """
    return Body(source, 1 / period, "fds")


def threads(draw: Draw) -> Body:
    period = draw.period(60, 400)
    source = f"""
        import threading

        never = threading.Event()

        def work(n):
            if n % {period} == 0:
                threading.Thread(target=never.wait, daemon=True).start()
    """
    return Body(source, 1 / period, "threads")


SHAPES: tuple[Callable[[Draw], Body], ...] = (
    *(objects, small, registry, forked_child, spawned_child, grandchild, small_in_child, native_malloc, raw_mappings),
    *(shared_mappings, shared_segments, rare_and_large, doubling_stairs, under_a_sawtooth, behind_a_warm_up),
    *(slowing_down, children_pile_up, descriptors, threads),
)
