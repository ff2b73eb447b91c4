"""Runs a workload under another detector: `detect.py TOOL SCRIPT [ARGUMENT...]`.

It executes in the environment under test, on Python 3.7 and later, and prints `RESULT` and a JSON object.
"""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import re
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

WARM_UP_STEPS, MEASURED_STEPS, SAMPLES = 200, 2000, 10
THRESHOLD = 256
"""Bytes per step: half a mebibyte over the run, which is above the usual jitter of the resident size."""
# The limit is that of the example in pytest-memray's manual. Its loop has 100 turns; more show smaller leaks.
MEMRAY_TEST = """
import pytest
from {module} import step

@pytest.mark.limit_leaks("1 MB")
def test_step():
    for _ in range(1000):
        step()
"""
# In a fixture, so that the children that it starts have counters.
NO_LEAK_TEST = """
import pytest

@pytest.fixture
def step():
    from {module} import step
    return step

@pytest.mark.no_leak
def test_step(step):
    step()
"""


def tree() -> dict[int, int]:
    """Resident bytes of this process and its descendants."""
    table = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError):
            fields = Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()
            table[int(name)] = int(fields[1]), int(fields[21]) * os.sysconf("SC_PAGE_SIZE")
    members = [os.getpid()]
    for member in members:
        members.extend(pid for pid, (parent, _) in table.items() if parent == member)
    return {pid: table[pid][1] for pid in members}


def load(module: str) -> Callable[[], object]:
    step: Callable[[], object] = importlib.import_module(module).step
    return step


def rss_slope(module: str) -> dict[str, Any]:
    step, stride, sizes = load(module), MEASURED_STEPS // SAMPLES, []
    for count in [WARM_UP_STEPS] + [stride] * SAMPLES:
        for _ in range(count):
            step()
        sizes.append(sum(tree().values()))
    xs = [stride * (index - SAMPLES / 2) for index in range(len(sizes))]
    slope = sum(x * sizes[index] for index, x in enumerate(xs)) / sum(x * x for x in xs)
    return {"leak": slope > THRESHOLD, "rate": slope}


def workload_alone(module: str) -> dict[str, Any]:
    step = load(module)
    for _ in range(WARM_UP_STEPS + MEASURED_STEPS):
        step()
    return {}


def psleak(module: str) -> dict[str, Any]:
    tool, step = importlib.import_module("psleak"), load(module)
    tool.MemoryLeakTestCase.setUpClass()
    try:
        tool.MemoryLeakTestCase().execute(step)
    except tool.Error as error:
        rates = re.findall(r"avg/call=\+(\d+)", str(error))
        return {"leak": True, "rate": float(rates[-1]) if rates else None}
    return {"leak": False}


def _report_of(test: str, *options: str) -> Any:
    reports = []

    class Listener:
        def pytest_runtest_logreport(self, report: Any) -> None:
            if report.when == "call":
                reports.append(report)

    Path("test_step.py").write_text(test)
    usual = ["--strict-markers", "--assert=plain", "-pno:cacheprovider", "-q", "test_step.py"]
    importlib.import_module("pytest").main([*options, *usual], plugins=[Listener()])
    if not reports:
        raise RuntimeError("the test did not run")
    return reports[0]


def pytest_memray(module: str) -> dict[str, Any]:
    report = _report_of(MEMRAY_TEST.format(module=module), "--memray", "--hide-memray-summary")
    if report.failed and "allowed to leak" not in report.longreprtext:
        raise RuntimeError("the test did not run to its end")
    return {"leak": report.failed}


def no_leak(module: str) -> dict[str, Any]:
    report = _report_of(NO_LEAK_TEST.format(module=module))
    found = report.leakbisect
    if found["result"] == "not checked":
        raise RuntimeError(found["summary"])
    return {"leak": report.failed, "is_undecided": report.skipped, **found}


TOOLS = {
    "rss-slope": rss_slope,
    "psleak": psleak,
    "pytest-memray": pytest_memray,
    "no_leak": no_leak,
    "none": workload_alone,
}


def main() -> None:
    tool, script = sys.argv[1], Path(sys.argv[2])
    sys.argv, sys.path[0] = sys.argv[2:], str(script.parent)
    status = 1
    try:
        print("\nRESULT", json.dumps(TOOLS[tool](script.stem)), flush=True)
        status = 0
    except BaseException:
        sys.excepthook(*sys.exc_info())
    # A normal exit would wait for the children and threads that the workload leaked.
    for pid in set(tree()) - {os.getpid()}:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    os._exit(status)


if __name__ == "__main__":
    main()
