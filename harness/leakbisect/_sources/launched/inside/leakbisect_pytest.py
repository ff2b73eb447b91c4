"""Repeats one test inside pytest, with its fixtures set up once. Python 3.6 and later."""

import contextlib
import logging
import warnings

import pytest
from leakbisect_errors import Reported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from leakbisect_runner import Pacer

_CAPTURES = ("capsys", "capsysbinary", "capfd", "capfdbinary")
_MOST_NAMED = 20


def _forget_what_pytest_keeps(item: "Any") -> None:
    """Its record of each call's output and logs is not the test's leak, and the next call must not see it."""
    for name in _CAPTURES:
        if name in item.funcargs:
            item.funcargs[name].readouterr()
    handlers: "list[Any]" = logging.getLogger().handlers
    for handler in handlers:
        if type(handler).__name__ == "LogCaptureHandler":
            del handler.records[:]
            handler.stream.seek(0)
            handler.stream.truncate()
    del item.user_properties[:]
    reports = getattr(item.config.pluginmanager.get_plugin("terminalreporter"), "stats", {})
    for outcome in reports.keys() - {"failed"}:  # it has one for each subtest
        del reports[outcome][:]


def _call(item: "Any") -> None:
    """What the test itself patches or asks to have cleaned up is undone at once. Its fixtures keep what they share."""
    given = item.funcargs
    with contextlib.ExitStack() as undo:
        if "monkeypatch" in given:
            given["monkeypatch"] = type(given["monkeypatch"])()
            undo.callback(given["monkeypatch"].undo)
        if type(given.get("mocker")).__module__.startswith("pytest_mock"):
            given["mocker"] = type(given["mocker"])(item.config)
            undo.callback(given["mocker"].stopall)
        if "request" in given:
            given["request"].addfinalizer = undo.callback
        item.runtest()
    # An IsolatedAsyncioTestCase would refuse to make its next event loop.
    if hasattr(getattr(item, "instance", None), "_asyncioRunner"):
        item.instance._asyncioRunner = None
    _forget_what_pytest_keeps(item)


class Repeater:
    def __init__(self, pacer: "Pacer") -> None:
        self.pacer = pacer
        self.failure, self.has_failed = "", False

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: "Any") -> "Iterator[None]":
        # The project's settings may ask for pytest-xdist, whose workers would not repeat anything.
        vars(config.option).update(numprocesses=0, dist="no", tx=[])
        yield

    def pytest_collection_finish(self, session: "Any") -> None:
        plugins, names = session.config.pluginmanager, [item.nodeid for item in session.items]
        # A time limit is meant for one call.
        if plugins.has_plugin("timeout"):
            plugins.unregister(name="timeout")
        if len(names) != 1 and not self.failure:
            self.pacer.link.send({"event": "not one test", "count": len(names), "tests": names[:_MOST_NAMED]})
            self.pacer.link.receive()

    def pytest_exception_interact(self, call: "Any") -> None:
        error = call.excinfo.value
        while isinstance(error, pytest.Collector.CollectError) and (error.__cause__ or error.__context__):
            error = error.__cause__ or error.__context__
        self.failure = self.failure or "{}: {}".format(type(error).__name__, str(error).partition("\n")[0])

    def pytest_collectreport(self, report: "Any") -> None:
        self.pytest_runtest_logreport(report)

    def pytest_runtest_logreport(self, report: "Any") -> None:
        self.has_failed |= report.failed
        if report.skipped and not hasattr(report, "context"):  # which a subtest has
            is_expected = hasattr(report, "wasxfail")
            self.failure = "the test failed, as expected (xfail)" if is_expected else str(report.longrepr[-1])

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self, item: "Any") -> None:
        with contextlib.ExitStack() as stack:
            warned = item.funcargs.get("recwarn")
            if warned is None:
                warned = stack.enter_context(warnings.catch_warnings(record=True))
            self.pacer.begin()
            while True:
                _call(item)
                warned.clear()
                # A subtest and a test of unittest's do not raise, and leave their failure for pytest to report.
                if self.has_failed or getattr(item, "_excinfo", None):
                    raise Reported("a subtest failed")
                self.pacer.tick()


def repeat(words: "list[str]", pacer: "Pacer") -> None:
    repeater = Repeater(pacer)
    status = pytest.main([*words, "--capture=no", "--quiet", "--tb=short", "--color=no"], plugins=[repeater])
    if pacer.steps:
        pacer.link.send({"event": "not repeatable", "passed": pacer.steps, "error": repeater.failure})
    raise Reported(repeater.failure or "pytest did not run the test, and ended with status {:d}".format(status))
