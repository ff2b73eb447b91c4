"""Lets an observer measure steps in a process that it did not start. Standard library only."""

import contextlib
from collections.abc import Callable, Iterator

import leakbisect_agent
import leakbisect_containers
from leakbisect_runner import Pacer


class ObserverLost(Exception):
    pass


class _Told(BaseException):
    """The observer wants no more steps for now."""


class _GuestLink(leakbisect_agent.Link):
    def send(self, message: dict[str, object]) -> None:
        try:
            super().send(message)
        except OSError as error:
            raise ObserverLost(str(error)) from None

    def receive(self) -> list[bytes]:
        try:
            words = super().receive()
        except ConnectionError:
            words = []
        if not words:
            raise ObserverLost("it ended")
        if words[0] in (b"again", b"done"):
            raise _Told(words[0])
        return words


@contextlib.contextmanager
def following_forks(address: str) -> Iterator[None]:
    before, leakbisect_agent.address = leakbisect_agent.address, address
    try:
        yield
    finally:
        leakbisect_agent.address = before


def _run_until_told(step: Callable[[], object], link: _GuestLink) -> bytes:
    pacer = Pacer(link)
    try:
        pacer.begin()
        while True:
            step()
            pacer.tick()
    except _Told as told:
        return bytes(told.args[0])


def be_measured(step: Callable[[], object]) -> None:
    """Until the observer has its answer. It may ask for a second round, to trace."""
    leakbisect_agent.books = type(leakbisect_agent.books)(is_forked=False)
    leakbisect_containers.state, leakbisect_containers.IS_WANTED = type(leakbisect_containers.state)(), True
    try:
        link = _GuestLink("main")
    except OSError as error:
        raise ObserverLost(str(error)) from None
    try:
        while _run_until_told(step, link) == b"again":
            link.greet()
    finally:
        leakbisect_containers.state, leakbisect_containers.IS_WANTED = type(leakbisect_containers.state)(), False
        link.close()


leakbisect_agent.must_survive = True
leakbisect_agent.follow_forks()
