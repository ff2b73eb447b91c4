"""Runs one test as usual, then repeats it under the observer, and gives it the outcome that follows."""

import contextlib
import dataclasses
import time
from collections.abc import Generator, Iterator
from typing import Any

import pytest

from .._errors import InputError, LeakbisectError
from .._here.checking import check, checks_begun, following_children, is_measured_from_outside
from .._here.observer import Observer
from . import FINDING, MARKER, CheckFields
from .settings import request_of

NOT_CHECKED = "not checked"
_CHECKS_ITSELF = "not repeated as a whole, since it calls assert_no_leak"
_PASSED_ON = (KeyboardInterrupt, pytest.exit.Exception)


def _unmeasured(result: str, summary: str) -> CheckFields:
    return {"result": result, "summary": summary}


def _why_not(item: pytest.Item) -> str | None:
    if getattr(getattr(item, "obj", None), "is_hypothesis_test", False):
        return "Hypothesis gives each call other inputs, and keeps a record of them"
    if hasattr(item, "dtest"):
        return "a doctest clears its names as it ends"
    return None


def _first_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip()}".partition("\n")[0].removesuffix(": ")


class _CheckedTest:
    """A plugin for as long as its test runs."""

    def __init__(self, item: pytest.Item, observer: Observer | None) -> None:
        self._item, self._observer = item, observer
        self._finding: CheckFields | None = None

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, None]:
        if self._observer is None:
            self._finding = _unmeasured(
                NOT_CHECKED, "not checked, since leakbisect is measuring this process from outside"
            )
            yield
            return
        import leakbisect_calls

        # The test's own runtest may be an attribute too, which another plugin has set.
        calls, own = leakbisect_calls.Calls(item), vars(item).get("runtest")
        vars(item)["runtest"] = lambda observer=self._observer: self._run(calls, observer)
        yield
        vars(item).pop("runtest") if own is None else vars(item).update(runtest=own)

    def _run(self, calls: Any, observer: Observer) -> None:
        __tracebackhide__ = True
        try:
            request, checks_before = request_of(self._item), checks_begun()
        except InputError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        with calls:
            started = time.monotonic()
            if not calls.first():
                return
            request = dataclasses.replace(request, first_call=time.monotonic() - started)
            if checks_begun() > checks_before:
                self._finding = _unmeasured(NOT_CHECKED, _CHECKS_ITSELF)
                return
            if reason := _why_not(self._item):
                self._finding = _unmeasured(NOT_CHECKED, f"cannot be repeated: {reason}")
                return
            if self._item.config.pluginmanager.has_plugin("timeout"):  # its limit is meant for one call
                self._item.config.hook.pytest_timeout_cancel_timer(item=self._item)
            try:
                found = check(calls.again, request, observer)
            except _PASSED_ON:
                raise
            except BaseException as error:
                self._note_failure(error, calls)
                return
        self._finding = dataclasses.asdict(found)
        if found.result == "leak":
            pytest.fail(found.text, pytrace=False)

    def _note_failure(self, error: BaseException, calls: Any) -> None:
        __tracebackhide__ = True
        if calls.passed == calls.made:
            if not isinstance(error, LeakbisectError):
                raise error
            self._finding = _unmeasured("could not tell", f"could not tell: {error}")
            return
        passed = "once" if calls.passed == 1 else f"{calls.passed:,} times"
        reason = f"cannot be repeated: it passed {passed}, and then raised {_first_line(error)}"
        self._finding = _unmeasured(NOT_CHECKED, reason)
        if self._item.get_closest_marker(MARKER):
            error.add_note(
                f"This test passed {passed}, and cannot be repeated. {MARKER} sets its fixtures up only once."
            )
            raise error

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if call.when != "call" or not self._finding:
            return
        setattr(report, FINDING, self._finding)
        is_open = self._finding["result"] in ("could not tell", NOT_CHECKED)
        if report.passed and is_open and self._finding["summary"] != _CHECKS_ITSELF:
            report.outcome = "skipped"
            report.longrepr = str(item.path), (item.location[1] or 0) + 1, self._finding["summary"]


@contextlib.contextmanager
def checking(item: pytest.Item) -> Iterator[None]:
    """From before its fixtures, so that the children that they start have counters."""
    plugins = item.config.pluginmanager
    with contextlib.ExitStack() as undo:
        observer = None if is_measured_from_outside() else undo.enter_context(following_children(item.name))
        plugins.register(plugin := _CheckedTest(item, observer))
        undo.callback(plugins.unregister, plugin)
        yield
