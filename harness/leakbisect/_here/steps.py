"""From any callable to a step that does all of its work."""

import contextlib
import inspect
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from types import AsyncGeneratorType, GeneratorType

from .._errors import InputError
from .._model.limits import DEFAULT_TIMEOUT

_Await = Callable[[Awaitable[object]], object]


def name_of(work: object) -> str:
    work = getattr(work, "func", work)  # of a functools.partial
    return str(getattr(work, "__name__", type(work).__name__))


async def _awaited(pending: Awaitable[object]) -> None:
    await pending


def _is_in_an_event_loop() -> bool:
    try:
        return bool(sys.modules["asyncio"].get_running_loop())
    except (KeyError, RuntimeError):
        return False


@contextlib.contextmanager
def _event_loop() -> Iterator[_Await]:
    import asyncio

    if not _is_in_an_event_loop():
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            yield lambda pending: runner.get_loop().run_until_complete(pending)
        return
    # A notebook's own loop is busy with our caller.
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)

    def wait_for(pending: Awaitable[object]) -> None:
        future = asyncio.run_coroutine_threadsafe(_awaited(pending), loop)
        try:
            future.result(DEFAULT_TIMEOUT)
        except TimeoutError:
            if not future.cancel():
                raise
            raise InputError(
                "the async function did not return. It runs in an event loop of its own, so it cannot wait for "
                "anything of the caller's loop: make its connections inside it, or mark an async test with no_leak."
            ) from None

    thread.start()
    try:
        yield wait_for
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@contextlib.contextmanager
def as_step(work: Callable[[], object]) -> Iterator[Callable[[], object]]:
    """Calls it once, to see what it returns."""
    if not callable(work):
        raise InputError(
            f"assert_no_leak needs something to call, and got a {type(work).__name__}. Pass the function itself, as in "
            "assert_no_leak(step) or assert_no_leak(lambda: predict(batch))."
        )
    outcome = work()
    if isinstance(outcome, GeneratorType | AsyncGeneratorType):
        raise InputError(f"{name_of(work)} returns a generator, so a call does none of its work. Loop over it inside.")
    if not inspect.isawaitable(outcome):
        del outcome
        yield work
        return
    with _event_loop() as wait_for:
        wait_for(outcome)
        yield lambda: wait_for(work())  # type: ignore[arg-type]
