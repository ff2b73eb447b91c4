"""Calls one test again and again inside pytest, with its fixtures set up once. Python 3.6 and later.

What pytest keeps of each call is not the test's leak, and the next call must not see it.
"""

import contextlib
import logging
import sys
import threading
import warnings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_CAPTURES = ("capsys", "capsysbinary", "capfd", "capfdbinary")
_REPORT_HOOK = "pytest_runtest_logreport"
_GROWING_LISTS = ("user_properties", "own_markers", "_report_sections")
fixtures: "dict[str, object]" = {}
"""Those of the test that is being repeated, so that a census can call them by their names."""


def _ignore(_: object) -> None:
    pass


def _is_pytests(value: object) -> bool:
    return str(type(value).__module__).startswith(("_pytest", "pytest"))


@contextlib.contextmanager
def _replaced(owner: object, name: str, stand_in: object) -> "Iterator[None]":
    original = getattr(owner, name, None)
    setattr(owner, name, stand_in)
    try:
        yield
    finally:
        setattr(owner, name, original)


class _Subtests:
    """Takes their reports in place of every other plugin."""

    def __init__(self) -> None:
        self.reports: "list[Any]" = []

    def pytest_runtest_logreport(self, report: "Any") -> None:
        self.reports.append(report)


class Calls:
    """A context. Enter it, make the `first` call, and then call `again` at will."""

    def __init__(self, item: "Any") -> None:
        self._item, self._runtest, self._plugins = item, item.runtest, item.config.pluginmanager
        self._capture = self._plugins.get_plugin("capturemanager")
        self._given = getattr(item, "funcargs", None) or {}
        self._subtests, self._undo = _Subtests(), contextlib.ExitStack()
        self._first_reports: "list[Any]" = []
        self._lengths: "dict[str, int]" = {}
        self.made = self.passed = 0

    def __enter__(self) -> "Calls":
        others = self._plugins.get_plugins()
        self._plugins.register(self._subtests)
        given = dict(self._given, self=getattr(self._item, "instance", None))
        fixtures.update((name, value) for name, value in given.items() if not _is_pytests(value))
        self._undo.callback(fixtures.clear)
        self._undo.callback(self._pass_on_first_reports)
        self._undo.callback(self._plugins.unregister, self._subtests)
        only_ours = self._plugins.subset_hook_caller(_REPORT_HOOK, others)
        self._undo.enter_context(_replaced(self._plugins.hook, _REPORT_HOOK, only_ours))
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    def first(self) -> bool:
        """Whether it passed. pytest reports this one as it would any test."""
        item = self._item
        try:
            self._call()
        finally:
            self._first_reports, self._subtests.reports = self._subtests.reports, []
        if getattr(item, "_excinfo", None) or any(report.failed for report in self._first_reports):
            return False
        for stream, text in zip(("stdout", "stderr"), self._output()):
            item.add_report_section("call", stream, text)
        self._lengths = {name: len(getattr(item, name)) for name in _GROWING_LISTS if hasattr(item, name)}
        # pytest queues these until the test is over.
        self._undo.enter_context(_replaced(sys, "unraisablehook", _ignore))
        self._undo.enter_context(_replaced(threading, "excepthook", _ignore))
        self._forget()
        return True

    def again(self) -> None:
        """Raises where the test fails, though a subtest and a test of unittest's do not."""
        # Entering this also lets a warning show again that is shown once.
        with warnings.catch_warnings(record="recwarn" not in self._given):
            self._call()
        for error in vars(self._item).pop("_excinfo", None) or ():
            raise error.value
        for report in self._subtests.reports:
            if report.failed:
                raise AssertionError("in a subtest: " + report.longreprtext.rpartition("\nE ")[2].strip())
        self._output()
        self._forget()

    def _call(self) -> None:
        """What the test itself patches or asks to have cleaned up is undone at once. Fixtures keep what they share."""
        item, given = self._item, self._given
        self.made += 1
        with contextlib.ExitStack() as undo:
            if type(given.get("monkeypatch")).__name__ == "MonkeyPatch":
                given["monkeypatch"] = type(given["monkeypatch"])()
                undo.callback(given["monkeypatch"].undo)
            if type(given.get("mocker")).__module__.startswith("pytest_mock"):
                given["mocker"] = type(given["mocker"])(item.config)
                undo.callback(given["mocker"].stopall)
            if "request" in given:
                given["request"].addfinalizer = undo.callback
                undo.callback(delattr, given["request"], "addfinalizer")
            self._runtest()

    def _output(self) -> "tuple[str, ...]":
        if not (self._capture and self._capture.is_globally_capturing()):
            return ()
        captured = self._capture.read_global_capture()
        return captured.out, captured.err

    def _forget(self) -> None:
        item = self._item
        self.passed += 1
        for name in _CAPTURES:
            if name in self._given:
                self._given[name].readouterr()
        if "recwarn" in self._given:
            self._given["recwarn"].clear()
        handlers: "list[Any]" = logging.getLogger().handlers
        for handler in handlers:
            if type(handler).__name__ == "LogCaptureHandler":
                del handler.records[:]
                handler.stream.seek(0)
                handler.stream.truncate()
        for name, length in self._lengths.items():
            del getattr(item, name)[length:]
        del self._subtests.reports[:]
        # An IsolatedAsyncioTestCase would refuse to make its next event loop.
        if hasattr(getattr(item, "instance", None), "_asyncioRunner"):
            item.instance._asyncioRunner = None

    def _pass_on_first_reports(self) -> None:
        for report in self._first_reports:
            getattr(self._item.ihook, _REPORT_HOOK)(report=report)
