"""The public functions, one for each command.

Their signatures are here for type checkers and help(). A keyword is the command's flag with underscores, and
docs/python.md lists the exceptions. Each function hands all its parameters to `call`.
"""

from collections.abc import Mapping, Sequence
from datetime import date
from types import MappingProxyType
from typing import Literal, Unpack

from .._commands.options import (
    AuditOptions,
    BisectOptions,
    DiagnoseOptions,
    DiffOptions,
    ExplainOptions,
    JudgeOptions,
    RunOptions,
    ScreenOptions,
)
from .._model.audit import AuditReport
from .._model.diagnosis import DiagnoseReport
from .._model.explanation import ExplainReport
from .._model.findings import BisectReport, DiffReport, RunReport
from .._model.suite import ScreenReport
from .calling import call
from .keywords import MeasuringKeywords, StrPath, with_measuring_keywords


@with_measuring_keywords
def diagnose(
    thing: StrPath | int | None = None,
    *,
    seconds: float | None = None,
    yes: bool = False,
    max_rate: str | float | None = None,
    limit: str | float | None = None,
    column: str | Sequence[str] = (),
    time: str | None = None,
    interval: float | None = None,
    unit: str | None = None,
    dates: Literal["day-first", "month-first"] | None = None,
    decimal: Literal["point", "comma"] | None = None,
    drops: Literal["restarts", "frees"] | None = None,
    **keywords: Unpack[MeasuringKeywords],
) -> DiagnoseReport:
    """Go from growing memory to the line, the release and the fix.

    `thing` is a target as for `run`, a PID or a log. A PID is watched for `seconds`.

        diagnose("train.py").summary

    A search that would download over 1 GiB stops there, unless `yes` is set. Other keywords are the flags of
    `leakbisect diagnose --help`. Give `results` a folder, and a later call says what has changed since this one.
    Raises `leakbisect.Error` for bad input, or when the index or the disk fails. A leak raises nothing.
    """
    return call(diagnose, DiagnoseOptions, locals())


@with_measuring_keywords
def run(
    target: StrPath | None = None,
    *,
    max_rate: str | float | None = None,
    limit: str | float | None = None,
    shard: str | None = None,
    ray: str | None = None,
    **keywords: Unpack[MeasuringKeywords],
) -> RunReport:
    """Measure a program, or a case in all its environments.

    `target` is a script, a notebook, a test (`FILE::NAME`), a console script or a case; or give `module` or `command`.
    A folder or a file of tests gets a run for each test.
    With no environment keywords and no PEP 723 block, it runs in the environment of the calling Python.

        run("train.py", python="3.11", packages=["numpy==1.24.0"], arguments=["--batch", "32"]).verdict

    `max_rate` is the growth that is tolerated, such as "64 B/step". `limit` is the memory that the real job has.
    Other keywords are the flags of `leakbisect run --help`. Nothing is written unless `results` names a folder.
    Raises `leakbisect.Error` for bad input, or when the index or the disk fails. A leak raises nothing.
    """
    return call(run, RunOptions, locals())


@with_measuring_keywords
def bisect(
    spec: StrPath,
    target: StrPath | None = None,
    *,
    good: str | None = None,
    bad: str | None = None,
    all: bool = False,
    pre: bool = False,
    wheels_only: bool = False,
    slow: bool = False,
    repo: StrPath | None = None,
    build_with: str | Sequence[str] = (),
    build_setenv: Mapping[str, StrPath] = MappingProxyType({}),
    peak: bool = False,
    ray: str | None = None,
    **keywords: Unpack[MeasuringKeywords],
) -> BisectReport:
    """Find the releases of a package that leak or, with `peak`, need more memory.

    `spec` is a requirement, "python", or the path of your own repository, whose refs `good` and `bad` then name.
    `target` is as for `run`. With none, every case that bisects the package is taken.

        bisect("numpy>=1.14,<1.22", "job.py", python="3.7").only.windows[0].first_bad

    Keywords are the flags of `leakbisect bisect --help`. Give `results` a folder to get the report to file upstream.
    Raises `leakbisect.Error` for bad input, or when the index or the disk fails.
    """
    return call(bisect, BisectOptions, locals())


@with_measuring_keywords
def diff(
    target: StrPath | None = None,
    *,
    good: StrPath | date,
    bad: StrPath | date,
    no_bisect: bool = False,
    peak: bool = False,
    shard: str | None = None,
    ray: str | None = None,
    **keywords: Unpack[MeasuringKeywords],
) -> DiffReport:
    """Find what makes one of two environments leak or, with `peak`, need more memory.

    `good` and `bad` are each a requirements, lock or conda file, an environment's folder, a date, pins, a wheel, a
    project's folder or a case's environment. `target` is as for `run`.

        diff("train.py", good="old.txt", bad=".venv").culprits

    Keywords are the flags of `leakbisect diff --help`. Nothing is written unless `results` names a folder.
    Raises `leakbisect.Error` for bad input, or when the index or the disk fails.
    """
    return call(diff, DiffOptions, locals())


def screen(
    spec: str,
    *,
    repo: StrPath | None = None,
    since: str | date | None = None,
    no_bisect: bool = False,
    shard: str | None = None,
    ray: str | None = None,
    python: StrPath | None = None,
    packages: str | Sequence[str] = (),
    requirements: StrPath | Sequence[StrPath] = (),
    as_of: str | date | None = None,
    build_from_source: bool = False,
    budget: float | None = None,
    timeout: float | None = None,
    max_memory: str | float | None = None,
    jobs: int | None = None,
    network: bool = False,
    setenv: Mapping[str, StrPath] = MappingProxyType({}),
    fresh: bool = False,
    results: StrPath | None = None,
    verbose: bool = False,
    arguments: Sequence[StrPath] = (),
) -> ScreenReport:
    """Look for unknown leaks in a release, with the package's own tests.

    `spec` is a name, for its newest release, or a requirement. `arguments` go to pytest.

        screen("ujson==5.11.0", no_bisect=True).leaks[0].tests

    Keywords are the flags of `leakbisect screen --help`. Give `results` a folder to get the reports to file upstream.
    Raises `leakbisect.Error` for bad input, or when the index or the disk fails. A leak raises nothing.
    """
    return call(screen, ScreenOptions, locals())


@with_measuring_keywords
def explain(
    target: StrPath | None = None, *, release: str | None = None, **keywords: Unpack[MeasuringKeywords]
) -> ExplainReport:
    """Show what accumulates, where it is allocated, and what keeps it.

    `target` is as for `run`. `release`, such as "numpy==1.16.0", takes the environment that `bisect` gives it.

        explain("train.py").only.holders[0].path

    Keywords are the flags of `leakbisect explain --help`. Nothing is written unless `results` names a folder.
    Raises `leakbisect.Error` for bad input, or when the index or the disk fails.
    """
    return call(explain, ExplainOptions, locals())


def audit(*env: StrPath, results: StrPath | None = None, ignore: str | Sequence[str] = ()) -> AuditReport:
    """Check environments for known leaks, offline.

    Each `env` is a requirements, lock or conda file, pyproject.toml, or an environment's folder. With none, it is the
    environment of the calling Python.

        audit("uv.lock").findings

    Your own bisections in `results`, by default ./leakbisect-results, count too. `ignore` leaves out cases.
    Raises `leakbisect.Error` for a file that cannot be read.
    """
    return call(audit, AuditOptions, locals())


def judge(
    log: StrPath,
    *,
    column: str | Sequence[str] = (),
    time: str | None = None,
    interval: float | None = None,
    unit: str | None = None,
    dates: Literal["day-first", "month-first"] | None = None,
    decimal: Literal["point", "comma"] | None = None,
    drops: Literal["restarts", "frees"] | None = None,
    max_rate: str | float | None = None,
    limit: str | float | None = None,
    results: StrPath | None = None,
    verbose: bool = False,
) -> RunReport:
    """Judge a log of memory over time, with one run for each of its series. Nothing is started.

    `log` is a file from mprof, psrecord, pidstat, Grafana, Prometheus and the like, or any table with a memory column.

        judge("night.csv", column="rss", unit="MiB", limit="16GiB").only.seconds_to_limit

    Keywords are the flags of `leakbisect judge --help`. Nothing is written unless `results` names a folder.
    Raises `leakbisect.Error` for a log that cannot be read, or whose column, unit or dates are ambiguous.
    """
    return call(judge, JudgeOptions, locals())
