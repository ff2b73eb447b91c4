"""Goes through many tests in one process, and repeats each for as many calls as the harness asks.

Every message has the event `test` and a `stage`: `collected` once, and then for each test `started`, some times
`reading`, perhaps `traced`, and `ended`. After a reading, the order is `repeat N`, `trace N` or `stop 0`.
"""

import _tracemalloc
import gc
import os
import sys
import tracemalloc
from collections import Counter
from time import monotonic

import leakbisect_agent
import pytest
from leakbisect_census import type_name
from leakbisect_introspection import is_user_file, source_line
from leakbisect_pytest import Repeater, SelectionPlugin, id_of
from leakbisect_tracer import growth_by_line, traced_blocks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_LOOK_UPS = ("socket.getaddrinfo", "socket.gethostbyname")
_LOCAL_HOSTS = ("", "None", "localhost", "0.0.0.0", "::", "::1", os.uname().nodename)


class _SweepPlugin(SelectionPlugin):
    def __init__(self, link: leakbisect_agent.Link, wanted: "set[str]") -> None:
        super().__init__(wanted)
        self.link = link
        self.uncollected: "list[tuple[str, str]]" = []
        self.needs_network = False

    def tell(self, stage: str, **facts: object) -> None:
        self.link.send(dict(facts, event="test", stage=stage))

    def ask(self, stage: str, **facts: object) -> "list[bytes]":
        """Waits for the answer, so that the harness has read this before it learns that the process has ended."""
        self.tell(stage, **facts)
        return self.link.receive() or os._exit(0)

    def refuse_the_network(self, event: str, arguments: "tuple[Any, ...]") -> None:
        """An audit hook. Without namespaces, a test's request would otherwise be sent thousands of times."""
        if event in _LOOK_UPS:
            host = arguments[0]
        elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
            host = arguments[1][0]
        else:
            return
        host = host.decode() if isinstance(host, bytes) else str(host)
        if host not in _LOCAL_HOSTS and not host.startswith("127."):
            self.needs_network = True
            raise OSError("leakbisect keeps tests off the network")

    def pytest_collectreport(self, report: "Any") -> None:
        super().pytest_collectreport(report)
        if self.failure:
            self.uncollected.append((id_of(self.config, report.nodeid), self.failure))
        self.failure = ""

    def pytest_collection_finish(self, session: "Any") -> None:
        super().pytest_collection_finish(session)
        tests = [id_of(self.config, item.nodeid) for item in session.items]
        self.ask("collected", tests=tests, uncollected=self.uncollected)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: "Any") -> "Iterator[None]":
        self.failure, self.needs_network = "", False
        is_random = getattr(getattr(item, "obj", None), "is_hypothesis_test", False)
        if is_random:
            item.add_marker(pytest.mark.skip(reason="Hypothesis gives each call other inputs"), append=False)
        self.tell("started", id=id_of(self.config, item.nodeid))
        repeater = Repeater(item, self._repeat, lambda: not self.needs_network)
        item.config.pluginmanager.register(repeater)
        yield
        item.config.pluginmanager.unregister(repeater)
        self.ask("ended", passed=repeater.passed, error=self.failure, needs_network=self.needs_network)

    def _repeat(self, repeater: Repeater) -> None:
        # The collections that the readings make then pass over all that was there before this test.
        if hasattr(gc, "freeze"):
            gc.collect()
            gc.freeze()
        worked = 0.0
        while True:
            reading = dict(leakbisect_agent.reading(), step=repeater.passed, worked=worked, spent=0)
            order, calls = self.ask("reading", **reading)
            if order == b"trace":
                self.tell("traced", **_trace(repeater, int(calls)))
            if order != b"repeat":
                return
            started = monotonic()
            for _ in range(int(calls)):
                repeater.run_once()
            worked += monotonic() - started


def _trace(repeater: Repeater, calls: int) -> "dict[str, object]":
    """What so many calls leave behind. As many go before, since new objects that replace old ones look like growth."""

    def repeat() -> None:
        for _ in range(calls):
            repeater.run_once()
        gc.collect()

    def count_objects() -> "Counter[str]":
        """Those from before this test are frozen, and so are not listed."""
        gc.collect()
        return Counter(type_name(type(each)) for each in gc.get_objects())

    count_objects()  # its first call fills caches
    _tracemalloc.start()
    try:
        repeat()
        blocks, objects = traced_blocks()[0], count_objects()
        repeat()
        objects = count_objects() - objects
        lines = growth_by_line(blocks, traced_blocks()[0])
    finally:
        _tracemalloc.stop()
    found: "dict[str, object]" = {"types": [name for name, count in objects.items() if count >= calls], "size": 0}
    # One large block is more likely a table that happened to be resized.
    for line in sorted(lines, key=lambda line: (line["count"] < 2 * calls, -line["late"]))[:1]:
        frame = line["heaviest"][1][0]
        found.update(size=line["late"] / calls, line=source_line(*frame), is_own=is_user_file(frame[0]))
    return found


def _stop_tracing_and_skip() -> None:
    """Replaces `tracemalloc.stop`. CPython leaks with each start and stop, which would be put down to the package."""
    _tracemalloc.stop()
    pytest.skip("it starts and stops tracemalloc, which itself leaks", allow_module_level=True)


def sweep(words: "list[str]", wanted: "set[str]", link: leakbisect_agent.Link) -> None:
    """With no test `wanted`, it only lists them."""
    plugin = _SweepPlugin(link, wanted)
    tracemalloc.stop = _stop_tracing_and_skip
    if hasattr(sys, "addaudithook") and "_LEAKBISECT_NETWORK" not in os.environ:
        sys.addaudithook(plugin.refuse_the_network)
    options = ["--maxfail=0", "--continue-on-collection-errors", "--tb=no"] + ["--collect-only", "-qq"] * (not wanted)
    plugin.run([*words, *options])
