"""One function for each command. The command line calls these, and so does the worker of the public functions.

Each has the command's module do the work, prints what a person reads, and returns the exit status and the JSON
document. With `as_json`, it leaves standard output to the caller. Its docstring is the command's `--help`, in which
click does not rewrap a paragraph that begins with a backspace character.

Imports are inside the functions, since `--help` must be quick and `audit` should not load the code that measures.
"""

import atexit
import errno
import gc
import io
import os
import shlex
import signal
import sys
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from .._errors import InputError, LeakbisectError
from .._model.report import SCHEMA, Report
from .._units import format_bytes
from .options import (
    DEFAULT_RESULTS,
    AuditOptions,
    BisectOptions,
    CacheOptions,
    CommandOptions,
    CorpusOptions,
    DiagnoseOptions,
    DiffOptions,
    ExplainOptions,
    JudgeOptions,
    NewCaseOptions,
    Options,
    ResultsOptions,
    RunOptions,
    ScreenOptions,
    WatchOptions,
)
from .status import Status, status_of, status_of_screening, status_of_suite_diff, worst

if TYPE_CHECKING:
    from .targets import Target

_CACHE_PARTS = {
    "environments": "rebuilt when needed",
    "interpreters": "Pythons and conda packages, fetched when needed",
    "downloads": "beyond what the environments hold",
    "evidence": "never removed",
}


class Result(NamedTuple):
    status: int
    document: Report | dict[str, Any]
    """What --json prints: the report of a public function, or a dictionary for a command that has none."""


def prepare_process() -> None:
    """Sets up a process that exists to run one command."""

    def interrupt(*_: object) -> NoReturn:
        raise KeyboardInterrupt

    gc.set_threshold(50_000)  # imports and release lists make many objects and no garbage
    atexit.register(gc.freeze)  # skips the last collection, which takes a tenth of a second
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # or an accent would raise in an ASCII locale
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, interrupt)


def describe_failure(error: BaseException) -> tuple[int, str]:
    """The exit status and the message for an exception from a command. An unexpected one has its traceback printed."""
    if isinstance(error, LeakbisectError):
        return error.exit_status, str(error)
    if isinstance(error, KeyboardInterrupt):
        return Status.INTERRUPTED, "interrupted. Finished probes are kept; the same command goes on from there."
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        message = "the disk is full. Free some space (`leakbisect cache prune`); finished probes are kept."
        return LeakbisectError.exit_status, message
    import traceback

    traceback.print_exception(error)
    return Status.INTERNAL_ERROR, "this is a fault of ours. Please report it with the traceback above."


def _target_of(text: str | None, options: Options) -> "Target":
    from .targets import find_target

    if not (target := find_target(text, options)).is_suite and options.shard != (1, 1):
        raise InputError("--shard shares out the tests of a folder or a file. Give one, or leave the flag out.")
    return target


def diagnose(options: DiagnoseOptions) -> Result:
    """Go from growing memory to the line, the release and the fix.

    THING is a script, a notebook, a test (FILE::NAME), a console script, a case, a PID or a log. Words
    after -- are its arguments or, without THING, the command to measure. It gives the verdict, then
    what holds the memory, then the releases of a package that is to blame, and ends with one thing to
    do. Run it again after a fix to see what changed. The word `diagnose` may be left out.

    \b
    Examples:
      leakbisect train.py -- --batch 32
      leakbisect --url localhost:8000/predict -- gunicorn -w 2 app:app
      leakbisect 4242 --for 120
      leakbisect night.csv --limit 16GiB
    """
    from .._report.findings import diagnosis
    from .._report.printing import print_ending
    from .console import WatchDisplay, confirm, printed_invocation
    from .diagnose import diagnose, status_of_verdict

    known = None
    try:
        with printed_invocation(options, with_next_steps=False) as (invocation, console):
            for known in diagnose(options, invocation, WatchDisplay(), confirm):  # noqa: B007 (the last one counts)
                pass
    except (KeyboardInterrupt, LeakbisectError):
        if known:
            print_ending(console, diagnosis.blocks(known, options.results, is_finished=False))
        raise
    assert known
    print_ending(console, diagnosis.blocks(known, options.results))
    return Result(status_of_verdict(known), diagnosis.report_of(known, options.results))


def run(options: RunOptions) -> Result:
    """Measure a program, or a case in all its environments.

    TARGET is a script, a notebook, a test (FILE::NAME), a console script or a case. Words after -- are
    its arguments or, without TARGET, the command to measure. For a folder or a file of tests, each test gets
    a verdict. With no environment options and no PEP 723 block, it runs in the active environment.

    \b
    Examples:
      leakbisect run pipe-pickle
      leakbisect run tests/ -- -k decode
      leakbisect run -- torchrun --nproc-per-node 2 train.py
      leakbisect run --command 'gunicorn -w 2 app:app' --url http://localhost:8000/predict
      leakbisect run train.py --python 3.10 --with numpy==1.24.0 -- --batch 32
    """
    from .._model.findings import RunReport
    from .._report.findings import suite
    from .._report.printing import print_ending
    from .console import printed_invocation
    from .run import run
    from .suites import run_suite, worst_first

    with printed_invocation(options) as (invocation, console):
        if (target := _target_of(options.target, options)).is_suite:
            _, found = run_suite(target, invocation)
            leaking = worst_first(run for run in found.runs if run.grows)
            print_ending(console, suite.run_blocks(found, leaking), options.verbose)
        else:
            found = run(target, invocation)
    return Result(status_of(found), RunReport(runs=found.runs))


def bisect(options: BisectOptions) -> Result:
    """Find the releases, or your own commit, that leak or, with --peak, need more memory.

    SPEC is a requirement, `python` for the interpreter, or the path of your own repository, such
    as `.`. TARGET is as for `run`; with no target, every case that bisects the package is taken.
    Arguments after -- go to the workload.

    \b
    Examples:
      leakbisect bisect numpy
      leakbisect bisect 'numpy>=1.14,<1.22' my_script.py --python 3.7
      leakbisect bisect . my_script.py --good v1.4
      leakbisect bisect multidict my_script.py --repo ../multidict
      leakbisect bisect starlette --command 'uvicorn app:app' --url localhost:8000 --env .venv
      leakbisect bisect pandas report.py --peak
    """
    from .._model.findings import BisectReport
    from .._report.headlines import with_summary
    from .._report.printing import print_summary
    from .bisect import bisect_package, request_from
    from .console import printed_invocation

    request = request_from(options)
    with printed_invocation(options) as (invocation, console):
        if request.folder:
            from .commits import bisect_repository

            found = bisect_repository(request, options, invocation)
        else:
            found = bisect_package(request, options, invocation)
            if len(found) > 1:
                invocation.publish()
                print_summary(console, found)
    return Result(worst(map(status_of, found)), BisectReport(bisections=tuple(map(with_summary, found))))


def diff(options: DiffOptions) -> Result:
    """Find what makes one of two environments leak or, with --peak, need more memory.

    TARGET is as for `run`. ENV is a requirements, lock or conda file, an environment's folder, a date or
    `today`, pins, a wheel, a project's folder, or a case's environment. The other environment options apply to both
    sides. Arguments after -- go to the workload. For a folder or a file of tests, it lists those that leak only on
    the bad side, and exits with 1 if there is one.

    \b
    Examples:
      leakbisect diff train.py --good old.txt --bad .venv
      leakbisect diff train.py --good 2025-03-01 --bad today -r requirements.txt
      leakbisect diff tests/ --good cbor2==5.5.1 --bad .
    """
    from .._model.findings import DiffReport
    from .._report.findings import suite
    from .._report.headlines import with_summary
    from .._report.printing import print_ending
    from .console import printed_invocation
    from .diff import diff
    from .diff_suite import diff_suite

    with printed_invocation(options) as (invocation, console):
        if (target := _target_of(options.target, options)).is_suite:
            report, runs = next(steps := diff_suite(target, options, invocation))
            print_ending(console, suite.diff_blocks(report, runs), options.verbose)
            report, _ = next(steps, (report, runs))
            return Result(status_of_suite_diff(report), report)
        found, bisections = diff(target, options, invocation)
    return Result(
        status_of(found), DiffReport(**vars(with_summary(found)), bisections=tuple(map(with_summary, bisections)))
    )


def screen(options: ScreenOptions) -> Result:
    """Look for unknown leaks in a release, with the package's own tests.

    PACKAGE is a name, for its newest release, or a requirement. Its tests and doctests are taken from the
    source archive, and run against the installed wheel. Tests that show one leak are grouped, and each leak is
    bisected and gets a report to file upstream. Words after -- go to pytest. Exit status: 1 for a leak.

    \b
    Examples:
      leakbisect screen ujson
      leakbisect screen ujson==5.11.0 --no-bisect
      leakbisect screen numpy --shard 1/20 -- -k 'not f2py'
    """
    from .._report.findings import suite
    from .._report.printing import print_ending
    from .console import printed_invocation
    from .screen import screen

    with printed_invocation(options) as (invocation, console):
        first = next(steps := screen(options, invocation))
        print_ending(console, suite.screen_blocks(first), options.verbose)
        *_, report = first, *steps
    return Result(status_of_screening(report), report)


def explain(options: ExplainOptions) -> Result:
    """Show what accumulates, where it is allocated, and what keeps it.

    An ordinary probe finds the process that grows; a second run traces it. For fragmentation, the
    usual remedies are measured. A case runs in its first environment that is meant to grow, unless --env
    names another. TARGET is as for `run`, and arguments after -- go to the workload. It may also be
    the PID of a running process, whose memory is then only read, for 30 s or --budget.

    \b
    Examples:
      leakbisect explain pipe-pickle
      leakbisect explain 4242
      leakbisect explain train.py --env .venv -- --batch 32
      leakbisect explain my_script.py --release numpy==1.16.0
    """
    from .._model.explanation import ExplainReport
    from .._report.headlines import with_summary
    from .._report.printing import print_failure
    from .console import WatchDisplay, printed_invocation
    from .explain import explain
    from .explain_process import explain_process, pid_in

    with printed_invocation(options) as (invocation, console):
        if (pid := pid_in(options.target)) is not None:
            found = explain_process(pid, options, invocation, WatchDisplay())
        else:
            found, probe = explain(options, invocation)
            print_failure(console, probe)
    return Result(status_of(found), ExplainReport(explanations=(with_summary(found),)))


def watch(options: WatchOptions) -> Result:
    """Judge a running process, or a real job as it runs.

    With PID, it only reads that process and its descendants. Words after -- are a command, which it
    starts as it is, with no isolation and no cap, and lets run to its end. The report then goes to
    standard error. With --json, the job's standard output goes there too.

    \b
    Examples:
      leakbisect watch 4242 --for 600 --limit 16GiB
      leakbisect watch -- python train.py --epochs 90
    """
    from .._model.findings import RunReport
    from .console import WatchDisplay, printed_invocation
    from .watch import watch_job, watch_process

    if options.pid is not None:
        with printed_invocation(options) as (invocation, _):
            found = watch_process(options.pid, options.seconds, invocation, WatchDisplay())
        return Result(status_of(found), RunReport(runs=found.runs))
    with printed_invocation(options, beside_a_job=True) as (invocation, _):
        job_output = sys.stderr.fileno() if options.as_json else None
        job = watch_job(options.arguments, options.seconds, job_output, invocation)
    return Result(job.status, {"schema": SCHEMA, "runs": job.found.runs, "job_status": job.job_status})


def judge(options: JudgeOptions) -> Result:
    """Judge a log of memory over time.

    LOG is any text with lines such as `rss=412.5 MiB`, or any table with a column of memory, or is from mprof,
    psrecord, pidstat, top, ps, free, vmstat, docker stats, kubectl top, nvidia-smi, Grafana (CSV), Prometheus (JSON),
    Weights & Biases, TensorBoard or Ray Tune. `-` reads standard input. Nothing is run.

    \b
    Examples:
      leakbisect judge mprofile_20260301100000.dat
      leakbisect judge night.csv --column rss --unit MiB --limit 16GiB
    """
    from .._model.findings import RunReport
    from .console import printed_invocation
    from .judge import judge

    with printed_invocation(options) as (invocation, _):
        found = judge(options, invocation)
    return Result(status_of(found), RunReport(runs=found.runs))


def _findings_document(findings: Sequence[object]) -> dict[str, Any]:
    """The runs and the bisections among some findings."""
    from .._model.findings import Bisection, Runs
    from .._report.headlines import with_summary

    runs = [run for finding in findings if isinstance(finding, Runs) for run in finding.runs]
    return {
        "schema": SCHEMA,
        "runs": runs,
        "bisections": [with_summary(f) for f in findings if isinstance(f, Bisection)],
    }


def corpus(options: CorpusOptions) -> Result:
    """Run every case, or the CASES named, going on past failures.

    After an interruption, the same command goes on from the first case that had not passed.

    \b
    Examples:
      leakbisect corpus --quick
      leakbisect corpus --newer --shard 2/8
    """
    from .._report.terminal import print_table, say
    from .console import printed_invocation
    from .corpus import corpus

    with printed_invocation(options) as (invocation, console):
        outcomes = corpus(options, invocation)
        texts = {name: outcome.text for name, outcome in outcomes.items()}
        failures = {name: outcome.text for name, outcome in outcomes.items() if outcome.status}
        print_table(console, ["case", "outcome"], texts.items())
        say(console, f"{len(outcomes) - len(failures)} of {len(outcomes)} cases as expected.", "bold")
    findings = [finding for outcome in outcomes.values() for finding in outcome.findings]
    status = worst(outcome.status for outcome in outcomes.values())
    return Result(status, {**_findings_document(findings), "failures": failures, "outcomes": texts})


def audit(options: AuditOptions) -> Result:
    """Check an environment for known leaks, offline.

    ENV is a requirements, lock or conda file, pyproject.toml, or an environment's folder; by default, the active
    environment. Every extra, group and platform in it is checked. MORE are further ones, each checked on its own.
    Exit status: 1 for a known leak, 125 where it may have one (an unpinned requirement), else 0.

    \b
    Examples:
      leakbisect audit requirements.txt
      leakbisect audit .venv --json
    """
    # This runs in commit hooks, so it prints without rich, which is slow to import.
    from .._corpus.auditing import report_of
    from .._report.escape import plain
    from .._report.findings import audit as report
    from .audit import audit

    def warn(text: str) -> None:
        print(plain(text), file=sys.stderr, flush=True)

    if options.results and not options.results.is_dir():
        raise InputError(
            f"there is no folder {options.results}. Give --results a folder that `leakbisect bisect` wrote."
        )
    audits = audit(options.env, options.results or DEFAULT_RESULTS, options.ignore)
    out = sys.stderr if options.as_json else sys.stdout
    for remark in audits.remarks:
        warn(remark)
    for number, result in enumerate(audits.results):
        for remark in result.remarks:
            warn(remark)
        headline = "\n" * bool(number) + plain(report.headline(result))
        lines = (f"  {plain(line)}".rstrip() for line in report.lines(result))
        print(f"\x1b[1m{headline}\x1b[0m" if out.isatty() else headline, *lines, sep="\n", file=out, flush=True)
    if audits.refusals and not options.only_leaks:
        raise InputError("\n".join(audits.refusals))
    for refusal in audits.refusals:
        warn(f"Not audited: {refusal}")
    return Result(audits.status(options.only_leaks), report_of(audits.results))


def report(options: ResultsOptions) -> Result:
    """Render the results again from their stored evidence.

    It writes README.md, index.html, a page for each workload, results.csv, the index that `audit` reads with its OSV
    records, the plots, and a report for each bisection to file upstream.

    \b
    Example:
      leakbisect report --results results
    """
    from .._model.evidence import Results
    from .._report import outputs
    from .._report.pages.publish import render
    from .._report.printing import print_summary
    from .._report.terminal import make_console, say
    from .._report.today import Today

    folder, results = options.results, Results(options.results)
    results.check_is_usable()
    if not results.files():
        raise InputError(
            f"{results.folder} holds no evidence. Run `leakbisect run` or `bisect` first, or give --results."
        )
    for problem in render(results):
        say(make_console(stderr=True), problem, indent="")
    evidence = list(map(Today(folder).updated, results.load()[0]))
    places = {
        "table": str(folder / outputs.TABLE),
        "page": str(folder / outputs.PAGE),
        "csv": str(folder / outputs.CSV),
    }
    if not options.as_json:
        console = make_console()
        print_summary(console, evidence)
        say(console, f"Table: {places['table']}")
        say(console, f"Page: {places['page']}")
    return Result(Status.ANSWERED, _findings_document(evidence) | places)


def list_cases(options: CommandOptions) -> Result:
    """Show the cases of the corpus.

    \b
    Example:
      leakbisect list --json
    """
    from .._corpus.cases import load_corpus
    from .._report.terminal import make_console, print_table

    entries: list[dict[str, Any]] = [
        {
            "name": name,
            "title": case.title,
            "report": case.report,
            "slow": case.slow,
            "package": case.bisect and case.bisect.package,
            "range": case.bisect and case.bisect.range,
            "environments": list(case.environments),
        }
        for name, case in load_corpus().cases.items()
    ]
    if not options.as_json:
        rows = ([each["name"], each["package"] or "", "slow" * each["slow"], each["title"]] for each in entries)
        print_table(make_console(), ["case", "bisects", "", "what it shows"], rows)
    return Result(Status.ANSWERED, {"schema": SCHEMA, "cases": entries})


def new_case(options: NewCaseOptions) -> Result:
    """Turn a finished bisection into a script in cases/ and an entry in envs.yaml.

    WORKLOAD is the script that was bisected. It is needed only if the results hold several.

    \b
    Example:
      leakbisect case new job.py --report https://github.com/numpy/numpy/issues/12896
    """
    from .._report.terminal import make_console, say
    from .new_case import new_case

    made = new_case(options)
    script, corpus = os.path.relpath(made.script), os.path.relpath(made.corpus)
    if not options.as_json:
        console = make_console()
        say(console, f"Wrote {script}, and added {made.name} to {corpus}.", "bold", "")
        if made.missing:
            say(console, f"Before a pull request, fill in the entry's {', '.join(made.missing)}.")
        prefix = "" if made.is_in_use else f"LEAKBISECT_CORPUS={shlex.quote(corpus)} "
        say(console, f"Check it with: {prefix}leakbisect corpus {made.name} --bisect")
    facts = {"name": made.name, "script": script, "corpus": corpus, "entry": made.entry, "missing": made.missing}
    return Result(Status.ANSWERED, {"schema": SCHEMA, **facts})


def cache(options: CacheOptions) -> Result:
    """Show the cache's size, or free it.

    `prune` removes every environment, interpreter and download that is not in use, and keeps the
    evidence. Past 20 GiB (LEAKBISECT_CACHE_LIMIT), the least recently used environments go by
    themselves. LEAKBISECT_CACHE_DIR moves the cache.

    \b
    Example:
      leakbisect cache prune
    """
    from .. import _cache
    from .._envs.build import storage
    from .._report.terminal import make_console, print_table, say

    limit, before = storage.limit(), storage.usage()
    usage = storage.shrink(0) if options.action == "prune" and before.total else before
    folder, parts, freed = _cache.root(), asdict(usage), max(before.total - usage.total, 0)
    if not options.as_json:
        console = make_console()
        say(console, f"{folder} holds {format_bytes(usage.total)}; its limit is {format_bytes(limit)}.", indent="")
        rows = ([part, format_bytes(parts[part]), remark] for part, remark in _CACHE_PARTS.items())
        print_table(console, ["part", "size", ""], rows)
        if options.action == "prune":
            in_use = " What is left of the rest is in use by a running command." * (usage.total > usage.evidence)
            say(console, f"Freed {format_bytes(freed)} and kept the evidence.{in_use}")
        else:
            say(console, "`leakbisect cache prune` frees all but the evidence.")
    facts = {"folder": str(folder), "limit": limit, "size": usage.total, "parts": parts, "freed": freed}
    return Result(Status.ANSWERED, {"schema": SCHEMA, **facts})
