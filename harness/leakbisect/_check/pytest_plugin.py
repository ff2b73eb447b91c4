"""The part of the pytest plugin that `_plugin.py` loads on demand: the flags, a checked test, and the summary.

A checked test first runs as usual. If it passes, it is repeated under the observer, which decides its outcome.
"""

from __future__ import annotations  # an old pytest lacks some of these types, and must still print its help

import argparse
import contextlib
import dataclasses
import time
from collections import Counter
from collections.abc import Generator, Iterator, Mapping
from typing import Any, NoReturn

import pytest

from .._errors import InputError, LeakbisectError
from .._model.check import CheckRequest
from .host import Observer, check, checks_started, instrumenting_children, is_measured_from_outside, request_for

_SHORT, _LONG = "--leaks", "--leakbisect"
_OPTIONS: dict[str, dict[str, Any]] = {
    "": {"dest": "all", "action": "store_true", "help": "Check every test as if it were marked no_leak."},
    "-max-rate": {"dest": "max_rate", "metavar": "SIZE", "help": "Growth per call that is tolerated, such as 64B."},
    "-budget": {"dest": "budget", "metavar": "SECONDS", "type": float, "help": "The most time for each test's check."},
}


_Finding = dict[str, Any]
"""The `result` and `summary` of a LeakCheck, and its other fields where it was measured."""

NOT_CHECKED = "not checked"
_CHECKS_ITSELF = "not repeated as a whole, since it calls assert_no_leak"
_INTERRUPTIONS = (KeyboardInterrupt, pytest.exit.Exception)

# Each result, the worst first, with its words in the count and its colour.
_RESULTS = {
    "leak": ("leaking", "red"),
    "could not tell": ("could not tell", "yellow"),
    "not checked": ("not checked", "yellow"),
    "tolerated": ("tolerated", "cyan"),
    "no leak": ("without a leak", "green"),
}


def _registered_options(parser: Any) -> set[str]:
    return {name for group in (*parser._groups, parser._anonymous) for each in group.options for name in each.names()}


def _free_options(parser: pytest.Parser) -> list[tuple[list[str], dict[str, Any]]]:
    """Our options, each under those of its spellings that no other plugin or conftest has taken."""
    registered = _registered_options(parser)
    options = []
    for suffix, how in _OPTIONS.items():
        if names := [stem + suffix for stem in (_SHORT, _LONG) if stem + suffix not in registered]:
            options.append((names, how))
    return options


def _split_arguments(parser: pytest.Parser, args: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """Separates our flags from the other arguments."""
    files = "@" if pytest.version_tuple >= (8, 2) else None
    ours = argparse.ArgumentParser(add_help=False, allow_abbrev=False, fromfile_prefix_chars=files)
    ours.error = _usage_error  # type: ignore[method-assign,assignment]
    ours.set_defaults(all=False, max_rate=None, budget=None)
    for names, how in _free_options(parser):
        ours.add_argument(*names, **how)
    return ours.parse_known_args(args)


def _usage_error(message: str) -> None:
    raise pytest.UsageError(message)


class Flags:
    """The flags that were given. pytest's parser never sees them, so a conftest that loads late can add the same."""

    def __init__(self, parser: pytest.Parser, args: list[str]) -> None:
        given, self.other_words = _split_arguments(parser, args)
        self._parser, self._taken = parser, {word.partition("=")[0] for word in args} - _registered_options(parser)
        self.checks_all, self.settings = given.all, {"max_rate": given.max_rate, "budget": given.budget}
        try:
            request_for("", horizon=None, **self.settings)
        except InputError as error:
            _usage_error(f"{_SHORT}-{str(error).replace('max_rate', 'max-rate', 1)}")

    def pytest_collection_finish(self) -> None:
        for name in sorted(self._taken & _registered_options(self._parser)):
            _usage_error(
                f"{name} belongs to a conftest.py that pytest loads only as it collects. Name its folder on the "
                f"command line, or write {name.replace(_SHORT, _LONG)} if you mean leakbisect's flag."
            )


def parse_flags(
    config: pytest.Config, parser: pytest.Parser, args: list[str], plugin_name: str
) -> Generator[None, Any, None]:
    """Wraps the loading of the first conftests. Takes our flags out of `args`, and registers them as a plugin."""
    early = config.known_args_namespace
    # pytest took our flags' values for paths, and would look there for conftests in place of `testpaths`.
    with contextlib.suppress(pytest.UsageError):
        early.file_or_dir = parser.parse_known_args(_split_arguments(parser, args)[1]).file_or_dir
    outcome = yield
    if early.help:
        for names, how in _free_options(parser):
            parser.getgroup("leakbisect", "memory leaks").addoption(*names, **how | {"dest": f"_leaks_{how['dest']}"})
        return
    try:
        flags = Flags(parser, args)
    except pytest.UsageError as error:
        if not hasattr(outcome, "force_exception"):  # pluggy 1.0
            raise
        outcome.force_exception(error)
        return
    args[:] = flags.other_words
    config.pluginmanager.register(flags, plugin_name)


def _unmeasured(result: str, summary: str) -> _Finding:
    return {"result": result, "summary": summary}


def _fail(text: str) -> NoReturn:
    """Fails the test. This has no `__tracebackhide__`, since pytest remarks on a traceback with only hidden frames."""
    raise pytest.fail.Exception(text, pytrace=False) from None


def _first_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip()}".partition("\n")[0].removesuffix(": ")


class _CheckedTest:
    """Checks one test for leaks, and rewrites its report. It is registered as a plugin while that test runs."""

    def __init__(
        self, item: pytest.Item, observer: Observer | None, flags: Flags | None, marker: str, attribute: str
    ) -> None:
        self._item, self._observer, self._flags = item, observer, flags
        self._marker, self._attribute = marker, attribute
        self._finding: _Finding | None = None
        self._is_calling = False
        self._started, self._checks_before = time.monotonic(), checks_started()

    def _reason_not_to_check(self) -> str | None:
        if self._observer is None:
            return "not checked, since leakbisect is measuring this process from outside"
        if checks_started() > self._checks_before:
            return _CHECKS_ITSELF
        if getattr(getattr(self._item, "obj", None), "is_hypothesis_test", False):
            return "cannot be repeated: Hypothesis gives each call other inputs, and keeps a record of them"
        return None

    def _request(self) -> CheckRequest:
        """A test's own marker overrides its class's, its module's and the flags."""
        settings = dict.fromkeys(("max_rate", "budget", "horizon")) | (self._flags.settings if self._flags else {})
        for marker in reversed(list(self._item.iter_markers(self._marker))):
            if marker.args or marker.kwargs.keys() - settings.keys():
                raise InputError(f"{marker.name} takes only the keywords {', '.join(settings)}, as in max_rate='64 B'")
            settings |= marker.kwargs
        return request_for(self._item.name, **settings)

    def repeat(self, repeater: Any) -> None:
        __tracebackhide__ = True
        assert self._observer
        try:
            request = dataclasses.replace(self._request(), first_call=time.monotonic() - self._started)
        except InputError as error:
            _fail(str(error))
        try:
            found = check(repeater.run_once, request, self._observer)
        except _INTERRUPTIONS:
            raise
        except BaseException as error:
            self._note_failure(error, repeater)
            return
        self._finding = dataclasses.asdict(found)
        if found.result == "leak":
            _fail(found.text)

    def may_repeat(self) -> bool:
        """Called once the test has passed."""
        if self._reason_not_to_check():
            return False
        if self._item.config.pluginmanager.has_plugin("timeout"):  # its limit is meant for one call
            self._item.config.hook.pytest_timeout_cancel_timer(item=self._item)
        return True

    def _note_failure(self, error: BaseException, repeater: Any) -> None:
        __tracebackhide__ = True
        if repeater.passed == repeater.made:
            if not isinstance(error, LeakbisectError):
                raise error
            self._finding = _unmeasured("could not tell", f"could not tell: {error}")
            return
        passed = "once" if repeater.passed == 1 else f"{repeater.passed:,} times"
        reason = f"cannot be repeated: it passed {passed}, and then raised {_first_line(error)}"
        self._finding = _unmeasured(NOT_CHECKED, reason)
        if self._item.get_closest_marker(self._marker):
            error.add_note(f"This test passed {passed}, and cannot be repeated. Only its own fixtures are made anew.")
            raise error

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_call(self) -> Generator[None, Any, None]:
        """Notes that the test is running, since reports that are made meanwhile are those of subtests."""
        self._is_calling = True
        yield
        self._is_calling = False

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        outcome = yield
        if call.when == "teardown":  # a plugin may run the test once more
            self._started, self._checks_before = time.monotonic(), checks_started()
        if call.when != "call" or self._is_calling or outcome.excinfo:
            return
        report = outcome.get_result()
        finding, self._finding = self._finding, None
        if report.passed and not finding and (reason := self._reason_not_to_check()):
            finding = _unmeasured(NOT_CHECKED, reason)
        if not finding:
            return
        setattr(report, self._attribute, finding)
        is_undecided = finding["result"] in ("could not tell", NOT_CHECKED)
        if report.passed and is_undecided and finding["summary"] != _CHECKS_ITSELF:
            report.outcome = "skipped"
            report.longrepr = str(item.path), (item.location[1] or 0) + 1, finding["summary"]


@contextlib.contextmanager
def checking(item: pytest.Item, flags: Flags | None, marker: str, attribute: str) -> Iterator[None]:
    """Checks the test that runs in this context, and stores the finding in that `attribute` of its report.

    It begins before the fixtures, so that the children that they start get an agent.
    """
    plugins = item.config.pluginmanager
    with contextlib.ExitStack() as undo:
        observer = None if is_measured_from_outside() else undo.enter_context(instrumenting_children(item.name))
        test = _CheckedTest(item, observer, flags, marker, attribute)
        if observer:
            import leakbisect_pytest

            plugins.register(repeater := leakbisect_pytest.Repeater(item, test.repeat, test.may_repeat))
            undo.callback(plugins.unregister, repeater)
        # The last to be registered sees the report last.
        plugins.register(test)
        undo.callback(plugins.unregister, test)
        yield


def write_summary(terminal: Any, findings: Mapping[str, _Finding]) -> None:
    """Writes the section on leaks at the end of pytest's output. Clean tests are listed only with -v."""
    terminal.section("leaks")
    for wanted, (_, colour) in _RESULTS.items():
        for test, found in sorted(findings.items()):
            if found["result"] == wanted and (wanted != "no leak" or terminal.config.option.verbose > 0):
                terminal.line(f"{test}: {found['summary']}", **{colour: True})
    counts = Counter(found["result"] for found in findings.values())
    totals = ", ".join(f"{counts[result]} {words}" for result, (words, _) in _RESULTS.items() if counts[result])
    terminal.line(f"{len(findings)} test{'s' * (len(findings) > 1)}: {totals}.", bold=True)
