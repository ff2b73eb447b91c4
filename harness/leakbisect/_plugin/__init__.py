"""The pytest plugin. Every run of pytest loads this, so it imports the rest only for a test that is to be checked."""

from __future__ import annotations  # an old pytest lacks some of these types, and must still start

from collections.abc import Generator
from typing import Any

import pytest

MARKER = "no_leak"
FINDING = "leakbisect"
"""The attribute of a test's report that holds it. pytest-xdist passes that on."""
CheckFields = dict[str, Any]
"""The `result` and `summary` of a LeakCheck, and its other fields where it was measured."""
running: list[pytest.Item] = []
"""So that `assert_no_leak` can drop what pytest keeps of each call."""


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("leakbisect", "memory leaks")
    group.addoption("--leaks", action="store_true", help="Check every test as if it were marked no_leak.")
    group.addoption("--leaks-max-rate", metavar="SIZE", help="Growth per call that is tolerated, such as 64B.")
    group.addoption("--leaks-budget", metavar="SECONDS", type=float, help="The most time to measure each test for.")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        f"{MARKER}(max_rate=None, budget=None, horizon=None): repeat the test, and fail if memory, descriptors or "
        "threads keep growing. max_rate is the growth per call that is tolerated, such as '64 B'.",
    )
    if config.option.leaks_max_rate is not None or config.option.leaks_budget is not None:
        from .settings import check_flags

        check_flags(config)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, Any, None]:
    running.append(item)
    if item.config.option.leaks or item.get_closest_marker(MARKER):
        from .checked_test import checking

        with checking(item):
            yield
    else:
        yield
    running.remove(item)


def pytest_terminal_summary(terminalreporter: Any) -> None:
    reports = [report for some in terminalreporter.stats.values() for report in some if hasattr(report, FINDING)]
    if reports:
        from .summary import write_summary

        write_summary(terminalreporter, {report.nodeid: getattr(report, FINDING) for report in reports})
