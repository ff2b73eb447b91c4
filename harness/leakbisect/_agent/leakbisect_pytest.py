"""Repeats a test inside pytest, without the growth that pytest itself would add.

- `RecordCleaner` drops what pytest keeps of each call, for `assert_no_leak` within one test.
- `Repeater` runs a whole test again and again, with new function-scoped fixtures each time.
- `run_as_workload` starts pytest on one test, for a command such as `leakbisect run`. A sweep starts it on many.

The repetitions come between the report of the test's own call and its teardown. They go through pytest's hooks for
setup, call and teardown, so that other plugins do their part, but they are never reported.
"""

import contextlib
import copy
import gc
import logging
import os
import sys
import threading
import warnings
from binascii import crc32
from functools import lru_cache, partial

import pytest
from _pytest.pathlib import rm_rf
from _pytest.runner import CallInfo
from leakbisect_errors import Failure
from leakbisect_installed import go_first

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Generator, Iterator
    from pathlib import Path
    from typing import Any

    from leakbisect_agent import Link

    Repeat = Callable[[Callable[[], object]], object]
    """Calls a step for as long as the harness wants."""


_CAPTURE_FIXTURES = ("capsys", "capsysbinary", "capfd", "capfdbinary")
_GROWING_LISTS = ("user_properties", "own_markers", "_report_sections")

_INTERRUPTIONS = (KeyboardInterrupt, pytest.exit.Exception)
_MOCKS = ("Mock", "MagicMock", "AsyncMock", "NonCallableMock", "NonCallableMagicMock")

_MAX_LISTED_TESTS = 20

fixtures: "dict[str, object]" = {}
"""The wider-scoped fixtures of the test that is being repeated, so that a census can call them by their names."""


def _ignore(*_: object) -> None:
    pass


@contextlib.contextmanager
def _patched(owner: object, name: str, replacement: object) -> "Iterator[None]":
    is_own, original = name in vars(owner), getattr(owner, name)
    setattr(owner, name, replacement)
    try:
        yield
    finally:
        setattr(owner, name, original) if is_own else delattr(owner, name)


@contextlib.contextmanager
def _reporting_silenced(config: "Any") -> "Iterator[None]":
    """Silences what pytest queues until a test is over, and the logs that it writes to the terminal and to a file."""
    with contextlib.ExitStack() as undo:
        undo.enter_context(warnings.catch_warnings())
        for owner, name in ((warnings, "showwarning"), (sys, "unraisablehook"), (threading, "excepthook")):
            if hasattr(owner, name):
                undo.enter_context(_patched(owner, name, _ignore))
        logs = config.pluginmanager.get_plugin("logging-plugin")
        for handler in filter(None, (getattr(logs, name, None) for name in ("log_cli_handler", "log_file_handler"))):
            handler.addFilter(_ignore)
            undo.callback(handler.removeFilter, _ignore)
        yield


def _record_lengths(item: "Any") -> "dict[str, int]":
    """The lengths of the lists in which pytest records each call of a test."""
    return {name: len(getattr(item, name)) for name in _GROWING_LISTS if hasattr(item, name)}


def _truncate_records(item: "Any", lengths: "dict[str, int]") -> None:
    for name, length in lengths.items():
        del getattr(item, name)[length:]


def _set_log(handler: "Any", records: "list[object]", text: str) -> None:
    handler.records[:] = records
    handler.stream.seek(0)
    handler.stream.truncate()
    handler.stream.write(text)


class RecordCleaner:
    """Drops pytest's logs, output and warnings after each call. What it held on entering is put back on leaving."""

    def __init__(self, item: "Any") -> None:
        self._item, self._fixtures = item, getattr(item, "funcargs", None) or {}
        self._capture = item.config.pluginmanager.get_plugin("capturemanager")
        handlers: "list[Any]" = logging.getLogger().handlers
        self._logs = [each for each in handlers if type(each).__name__ == "LogCaptureHandler"]
        self._undo = contextlib.ExitStack()

    def __enter__(self) -> "RecordCleaner":
        for stream, text in zip(("stdout", "stderr"), self._output()):
            self._item.add_report_section("call", stream, text)
        self._lengths = _record_lengths(self._item)
        for log in self._logs:
            self._undo.callback(_set_log, log, list(log.records), log.stream.getvalue())
        self._undo.enter_context(_reporting_silenced(self._item.config))
        self._forget()
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    def call(self, step: "Callable[[], object]") -> None:
        """Makes the call, and drops pytest's records of it unless it raises."""
        # Entering this also resets the registry of warnings that are shown only once.
        with warnings.catch_warnings(record="recwarn" not in self._fixtures):
            step()
        self._output()
        self._forget()

    def _output(self) -> "tuple[str, ...]":
        if not (self._capture and self._capture.is_globally_capturing()):
            return ()
        captured = self._capture.read_global_capture()
        return captured.out, captured.err

    def _forget(self) -> None:
        for name in _CAPTURE_FIXTURES:
            if name in self._fixtures:
                self._fixtures[name].readouterr()
        if "recwarn" in self._fixtures:
            self._fixtures["recwarn"].clear()
        for log in self._logs:
            _set_log(log, [], "")
        _truncate_records(self._item, self._lengths)


def _belongs_to_pytest(value: object) -> bool:
    return str(type(value).__module__).startswith(("_pytest", "pytest"))


def _ignoring_errors(work: "Callable[[], object]") -> None:
    with contextlib.suppress(Exception, pytest.fail.Exception, pytest.skip.Exception):
        work()


def _raise(error: BaseException) -> None:
    raise error


def _finalisers_by_node(item: "Any") -> "dict[Any, list[Any]]":
    state = item.session._setupstate
    if hasattr(state, "_finalizers"):  # before pytest 7
        return dict(state._finalizers)
    return {node: entry[0] for node, entry in state.stack.items()}


def _finishes_a_fixture(finaliser: "Any") -> bool:
    function = getattr(finaliser, "func", finaliser)
    name = getattr(function, "__qualname__", "")
    return name == "FixtureDef.finish" or "._schedule_finalizers." in name


class _WiderFixtures:
    """Each use of a wider-scoped fixture adds a finaliser to it or to its scope. Those of the first use suffice."""

    def __init__(self, item: "Any") -> None:
        self._item = item
        self._known: "set[Any]" = set()
        self._lengths: "dict[int, int]" = {}

    def drop_repeated_finalisers(self) -> None:
        # Before pytest 8, a doctest has its request under the second name.
        request = getattr(self._item, "_request", None) or getattr(self._item, "fixture_request", None)
        used = getattr(request, "_fixture_defs", {})
        alive = {name: each for name, each in used.items() if getattr(each, "cached_result", None)}
        are_known = self._known.issuperset(alive.values())
        self._known.update(alive.values())
        for finalisers in (*_finalisers_by_node(self._item).values(), *(each._finalizers for each in self._known)):
            if are_known:
                old = self._lengths.get(id(finalisers), len(finalisers))
                finalisers[old:] = [each for each in finalisers[old:] if not _finishes_a_fixture(each)]
            self._lengths[id(finalisers)] = len(finalisers)
        values = ((name, each.cached_result[0]) for name, each in alive.items())
        fixtures.update((name, value) for name, value in values if not _belongs_to_pytest(value))


class _TemporaryFolders:
    """Replaces `mktemp`. It reuses names, since Python and many libraries remember each path that they meet."""

    def __init__(self, mktemp: "Callable[[str, bool], Path]") -> None:
        self._mktemp = mktemp
        self._paths: "dict[tuple[str, int], Path]" = {}
        self._in_use: "list[tuple[str, int]]" = []

    def __call__(self, basename: str, numbered: bool = True) -> "Path":
        key = basename, len(self._in_use)
        if key in self._paths and not self._paths[key].exists():
            self._paths[key].mkdir(mode=0o700)
        else:
            self._paths[key] = self._mktemp(basename, numbered)
        self._in_use.append(key)
        return self._paths[key]

    def remove(self) -> None:
        for key in self._in_use:
            _ignoring_errors(partial(rm_rf, self._paths[key]))
        self._paths = {key: self._paths[key] for key in self._in_use}
        self._in_use = []


class _MockClasses:
    """Collects the class that each mock leaves behind, as their bases' tables of subclasses never shrink."""

    def __init__(self) -> None:
        self._count = self._count_now()

    @staticmethod
    def _count_now() -> int:
        libraries = (sys.modules.get(name) for name in ("unittest.mock", "mock.mock"))
        bases = (getattr(library, name, None) for library in libraries for name in _MOCKS)
        return sum(len(base.__subclasses__()) for base in bases if isinstance(base, type))

    def collect(self) -> None:
        if gc.isenabled() and self._count_now() > self._count:
            # gc.collect(1) alone would look like a program that starves Python's full collections.
            gc.collect(0)
            gc.collect(1)
        self._count = self._count_now()


class _HookProxy:
    """A node's hooks, except that the reports of subtests reach no plugin."""

    def __init__(self, hooks: object, take_report: "Callable[[Any], None]") -> None:
        self._hooks, self.pytest_runtest_logreport = hooks, take_report

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._hooks, name)


class Repeater:
    """A plugin, to be registered before its test is set up.

    Once the test has passed and been torn down, `repeat` is called, and may call `run_once` at will. What it raises is
    the test's outcome.
    """

    def __init__(self, item: "Any", repeat: "Callable[[Repeater], object]", may_repeat: "Callable[[], bool]") -> None:
        self._item, self._repeat, self._may_repeat = item, repeat, may_repeat
        self._function = getattr(item, "_obj", None)  # before plugins wrap it for a call
        self._doctest_names = dict(item.dtest.globs) if hasattr(item, "dtest") else {}
        self._has_called = self._is_repeating = False
        self._subtest_failure = ""
        self.made = self.passed = 0

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_call(self) -> "Generator[None, Any, None]":
        self._subtest_failure = ""
        yield
        self._has_called = not self._is_repeating

    def pytest_runtest_logreport(self, report: "Any") -> None:
        if report.failed and not self._subtest_failure:
            self._subtest_failure = "in a subtest: " + report.longreprtext.rpartition("\nE ")[2].strip()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: "Any") -> "Generator[None, Any, None]":
        is_of_the_call, self._has_called = self._has_called, False
        outcome = yield
        has_passed = is_of_the_call and not (outcome.excinfo or self._subtest_failure) and outcome.get_result().passed
        if not (has_passed and self._may_repeat()):
            return
        try:
            repeated = CallInfo.from_call(self._run, "call", _INTERRUPTIONS)
        except _INTERRUPTIONS as interruption:
            getattr(outcome, "force_exception", _raise)(interruption)  # which pluggy 1.0 lacks
            return
        if repeated.excinfo:
            call.excinfo = repeated.excinfo
            outcome.force_result(self._item.ihook.pytest_runtest_makereport(item=self._item, call=call))
        outcome.get_result().duration += repeated.stop - repeated.start

    def run_once(self) -> None:
        """Sets the test up, calls it and tears it down. Raises on any failure, also a subtest's or unittest's."""
        self.made += 1
        # Entering this also resets the registry of warnings that are shown only once.
        with warnings.catch_warnings():
            self._set_up_and_call()
            self._tear_down()
        self._mocks.collect()
        self.passed += 1

    def _run(self) -> None:
        __tracebackhide__ = True
        self.made = self.passed = 1
        with contextlib.ExitStack() as undo:
            self._prepare(undo)
            # The test's own teardown failed, and pytest is to report it as that.
            failed = CallInfo.from_call(self._tear_down, "teardown", _INTERRUPTIONS).excinfo
            try:
                if not failed:
                    self._repeat(self)
            except _INTERRUPTIONS:
                self._is_set_up = True
                raise
            finally:
                self._restore_for_teardown()
            if failed:
                self._item.addfinalizer(partial(_raise, failed.value))

    def _prepare(self, undo: contextlib.ExitStack) -> None:
        item, hooks_for = self._item, self._item.session.gethookproxy
        undo.enter_context(_patched(self, "_is_repeating", True))
        undo.enter_context(_reporting_silenced(item.config))
        hooks = lru_cache(None)(lambda path: _HookProxy(hooks_for(path), self.pytest_runtest_logreport))
        undo.enter_context(_patched(item.session, "gethookproxy", hooks))
        factory = getattr(item.config, "_tmp_path_factory", None)
        self._folders = _TemporaryFolders(getattr(factory, "mktemp", None))  # type: ignore[arg-type]
        if factory:
            undo.enter_context(_patched(factory, "mktemp", self._folders))
        self._wider, self._mocks, self._working_folder = _WiderFixtures(item), _MockClasses(), ""
        undo.callback(fixtures.clear)
        self._lengths = _record_lengths(item)
        # Fixtures look here for the outcome as they are torn down, and `tmp_path` then deletes it.
        self._stash = getattr(getattr(item, "stash", None), "_storage", {})
        self._stashed = dict(self._stash)
        # If another test of the same class follows, pytest tears down only what is the test's own.
        self._next_item = copy.copy(item)
        vars(self._next_item).update(funcargs={}, _request=None, _obj=None, _instance=None, _testcase=None)

    def _set_up_and_call(self) -> None:
        item, self._is_set_up = self._item, True
        item.ihook.pytest_runtest_setup(item=item)
        item.ihook.pytest_runtest_call(item=item)
        for error in vars(item).pop("_excinfo", None) or ():
            raise error.value
        if self._subtest_failure:
            raise AssertionError(self._subtest_failure)

    def _tear_down(self) -> None:
        item, self._is_set_up = self._item, False
        self._restore_stash()
        finalisers = _finalisers_by_node(item).get(item, [])
        try:
            item.ihook.pytest_runtest_teardown(item=item, nextitem=self._next_item)
        finally:
            while finalisers:  # after an interruption
                _ignoring_errors(finalisers.pop())
            self._wider.drop_repeated_finalisers()
            self._renew_item()
            _truncate_records(self._item, self._lengths)
            # The test may have moved into a folder that is about to go.
            _ignoring_errors(self._return_to_working_folder)
            self._folders.remove()

    def _return_to_working_folder(self) -> None:
        self._working_folder = self._working_folder or os.getcwd()
        os.chdir(self._working_folder)

    def _renew_item(self) -> None:
        item = self._item
        if hasattr(item, "dtest"):  # which has cleared its names
            item.dtest.globs.update(self._doctest_names)
        if not hasattr(item, "_initrequest"):
            return
        if getattr(item, "cls", None) and isinstance(getattr(self._function, "__self__", None), item.cls):
            self._function = None
        item._obj = self._function
        if self._function is None:  # pytest then takes the method from a new instance
            vars(item).pop("_instance", None)
        item._initrequest()

    def _restore_stash(self) -> None:
        for key, value in self._stashed.items():
            self._stash.setdefault(key, value)

    def _restore_for_teardown(self) -> None:
        """pytest goes on to tear the test down, so plugins and fixtures must find it set up and called."""
        if not self._is_set_up:
            _ignoring_errors(self._set_up_and_call)
            _truncate_records(self._item, self._lengths)
        self._restore_stash()
        # Its own teardown has had its outcome already.
        finalisers = _finalisers_by_node(self._item).get(self._item, [])
        finalisers[:] = [partial(_ignoring_errors, each) for each in finalisers]


def id_of(config: "Any", node: str) -> str:
    """A test's id as it is typed in the working folder. pytest's own starts from the project's root."""
    path, separator, name = node.partition("::")
    return os.path.relpath(os.path.join(str(config.rootdir), path)) + separator + name


class SelectionPlugin:
    """Runs pytest on the tests whose ids have the `wanted` checksums, or else on all, and notes why one failed."""

    def __init__(self, wanted: "set[str]") -> None:
        self.wanted, self.failure = wanted, ""

    def run(self, words: "list[str]") -> int:
        return int(pytest.main(["--tb=short", *words, "--capture=no", "--quiet", "--color=no"], plugins=[self]))

    @pytest.hookimpl(tryfirst=True)
    def pytest_load_initial_conftests(self) -> None:
        go_first()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: "Any") -> "Iterator[None]":
        # The project's settings may ask for pytest-xdist, whose workers would not repeat anything.
        vars(config.option).update(numprocesses=0, dist="no", tx=[])
        # For its doctests, pytest is given a module of the source, and must accept the installed one in its place.
        if "_LEAKBISECT_INSTALLED" in os.environ and getattr(config.option, "doctestmodules", False):
            os.environ["PY_IGNORE_IMPORTMISMATCH"] = "1"
        self.config = config
        yield

    def pytest_collection_modifyitems(self, items: "list[Any]") -> None:
        if self.wanted:
            by_checksum = {"{:x}".format(crc32(ascii(id_of(self.config, i.nodeid)).encode())): i for i in items}
            items[:] = [item for checksum, item in by_checksum.items() if checksum in self.wanted]

    def pytest_collection_finish(self, session: "Any") -> None:
        # A time limit is meant for one call.
        if self.config.pluginmanager.has_plugin("timeout"):
            self.config.pluginmanager.unregister(name="timeout")

    def pytest_exception_interact(self, call: "Any") -> None:
        error = call.excinfo.value
        while isinstance(error, pytest.Collector.CollectError) and (error.__cause__ or error.__context__):
            error = error.__cause__ or error.__context__
        if type(error).__name__ in ("DocTestFailure", "UnexpectedException", "MultipleDoctestFailures"):
            self.failure = self.failure or "its examples do not give the output that they show"
        self.failure = self.failure or "{}: {}".format(type(error).__name__, str(error).partition("\n")[0][:2000])

    def pytest_collectreport(self, report: "Any") -> None:
        self.pytest_runtest_logreport(report)

    def pytest_runtest_logreport(self, report: "Any") -> None:
        if report.skipped and not hasattr(report, "context"):  # which a subtest has
            is_expected = hasattr(report, "wasxfail")
            self.failure = "the test failed, as expected (xfail)" if is_expected else str(report.longrepr[-1])


class _WorkloadPlugin(SelectionPlugin):
    """Makes sure that exactly one test was selected, and repeats it."""

    def __init__(self, wanted: "set[str]", link: "Link", repeat: "Repeat") -> None:
        super().__init__(wanted)
        self.link, self.repeat = link, repeat
        self.repeater: "Repeater | None" = None

    def pytest_collection_finish(self, session: "Any") -> None:
        super().pytest_collection_finish(session)
        names = [item.nodeid for item in session.items]
        # A test that we chose may well be missing with another release, which is no mistake of the user's.
        if len(names) != 1 and not (self.failure or self.wanted):
            self.link.send({"event": "not one test", "count": len(names), "tests": names[:_MAX_LISTED_TESTS]})
            self.link.receive()
        for item in session.items[:1]:
            self.repeater = Repeater(item, lambda repeater: self.repeat(repeater.run_once), lambda: True)
            self.config.pluginmanager.register(self.repeater)


def run_as_workload(words: "list[str]", wanted: "set[str]", link: "Link", repeat: "Repeat") -> None:
    plugin = _WorkloadPlugin(wanted, link, repeat)
    status = plugin.run(words)
    if plugin.repeater and plugin.repeater.made > 1:
        link.send({"event": "not repeatable", "passed": plugin.repeater.passed, "error": plugin.failure})
    raise Failure(plugin.failure or f"pytest did not run the test, and ended with status {status:d}")
