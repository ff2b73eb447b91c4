"""Calls one test again and again inside pytest, with its fixtures set up once. Python 3.6 and later."""

import contextlib

from leakbisect_records import Records, replaced

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

_REPORT_HOOK = "pytest_runtest_logreport"
_ORIGINS = ("_cwd", "_savesyspath")
fixtures: "dict[str, object]" = {}
"""Those of the test that is being repeated, so that a census can call them by their names."""


def _is_pytests(value: object) -> bool:
    return str(type(value).__module__).startswith(("_pytest", "pytest"))


@contextlib.contextmanager
def _new_patches_undone(patcher: object, undo: "Callable[[], None]") -> "Iterator[None]":
    """Fixtures share a test's `monkeypatch` and `mocker`, and their patches stay. After a failure, all do."""
    own = vars(patcher)
    books = [own, vars(own["_mock_cache"])] if "_mock_cache" in own else [own]
    earlier = [(value, list(value)) for book in books for value in book.values() if type(value) is list]
    earlier = [pair for pair in earlier if pair[0] is not own.get("_savesyspath")]
    origins = {name: own[name] for name in _ORIGINS if own.get(name) is not None}
    own.update(dict.fromkeys(origins))
    try:
        yield
        # The test may have undone them itself.
        kept = [(now, before) for now, before in earlier if before and now and now[0] is before[0]]
        for now, before in kept:
            del now[: len(before)]
        undo()
        for now, before in kept:
            now[:] = before
    finally:
        own.update(origins)


@contextlib.contextmanager
def _finalisers_run(owner: "Any") -> "Iterator[None]":
    with contextlib.ExitStack() as finalisers:
        owner.addfinalizer = finalisers.callback
        finalisers.callback(delattr, owner, "addfinalizer")
        yield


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
        self._given = getattr(item, "funcargs", None) or {}
        self._subtests, self._undo = _Subtests(), contextlib.ExitStack()
        self._first_reports: "list[Any]" = []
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
        self._undo.enter_context(replaced(self._plugins.hook, _REPORT_HOOK, only_ours))
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    def first(self) -> bool:
        """Whether it passed. pytest reports this one as it would any test."""
        try:
            self._call()
        finally:
            self._first_reports, self._subtests.reports = self._subtests.reports, []
        if getattr(self._item, "_excinfo", None) or any(report.failed for report in self._first_reports):
            return False
        self._records = self._undo.enter_context(Records(self._item))
        self.passed += 1
        return True

    def again(self) -> None:
        """Raises where the test fails, though a subtest and a test of unittest's do not."""
        self._records.without(self._repeat)
        self.passed += 1

    def _repeat(self) -> None:
        item = self._item
        self._reset_test_case()
        # In the first call, a fixture that the test fetches leaves its teardown with the item.
        with _finalisers_run(item):
            self._call()
        for error in vars(item).pop("_excinfo", None) or ():
            raise error.value
        for report in self._subtests.reports:
            if report.failed:
                raise AssertionError("in a subtest: " + report.longreprtext.rpartition("\nE ")[2].strip())
        del self._subtests.reports[:]

    def _call(self) -> None:
        """What the test itself patches or asks to have cleaned up is undone at once."""
        given = self._given
        self.made += 1
        with contextlib.ExitStack() as undo:
            for name, method in (("monkeypatch", "undo"), ("mocker", "stopall")):
                if _is_pytests(given.get(name)):
                    undo.enter_context(_new_patches_undone(given[name], getattr(given[name], method)))
            if "request" in given:
                undo.enter_context(_finalisers_run(given["request"]))
            self._runtest()

    def _reset_test_case(self) -> None:
        case = getattr(self._item, "instance", None)
        # With --pdb, pytest puts this off until the test is over.
        tear_down = vars(self._item).get("_explicit_tearDown")
        if tear_down:
            self._item._explicit_tearDown = None
            del vars(case)["tearDown"]
            tear_down()
        # An IsolatedAsyncioTestCase would refuse to make its next event loop.
        if hasattr(case, "_asyncioRunner"):
            vars(case)["_asyncioRunner"] = None

    def _pass_on_first_reports(self) -> None:
        for report in self._first_reports:
            getattr(self._item.ihook, _REPORT_HOOK)(report=report)
