"""`diff` on a suite: the tests that leak only on the bad side, so that a test's own leaks cancel.

The fastest of them then goes through the ordinary `diff`, which finds the package and its release.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from .._errors import InputError
from .._model.findings import DiffAnswer, DiffReport, RegressedTest, Run
from .._model.meters import MEMORY
from .._model.remark import Remark, remark
from .._report.headlines import with_summary
from .._search.rates import rate
from .._search.run_lengths import has_higher_rate
from .._units import plural
from .diff import diff, job_of_side, refuse_equal_sides
from .invocation import Invocation
from .options import DiffOptions
from .suites import Suite, worst_first
from .targets import Target, describe_workload

# Exact counters give one test the same rate within a few percent, so this much more is worth a word.
_NOTABLY_FASTER = 1.25


def diff_suite(
    target: Target, options: DiffOptions, invocation: Invocation
) -> Iterator[tuple[DiffReport, Sequence[Run]]]:
    """Yields the report with the bad side's runs: once the tests are known, and again with the culprit."""
    if options.peak:
        raise InputError("--peak compares one workload, and not a suite. Name a test as FILE::NAME.")
    context, envs = invocation.context, (options.good, options.bad)
    jobs = [job_of_side(target, env, context) for env in envs]
    refuse_equal_sides(*jobs)
    # With no search around them, the probes may weigh a buffer, and so need not take it for a leak.
    jobs = [replace(job, limits=replace(job.limits, is_compared=False)) for job in jobs]
    good, bad = (Suite(job, context, env) for job, env in zip(jobs, envs, strict=True))
    bad_runs = [*bad.judge(bad.tests()), *bad.uncollected()]
    leaking = worst_first(run for run in bad_runs if run.grows)
    pairs = [RegressedTest(b.env, g, b) for g, b in zip(good.judge([run.env for run in leaking]), leaking, strict=True)]
    tests = tuple(pair for pair in pairs if has_higher_rate(pair.bad, pair.good, pair.bad.resource or MEMORY))
    others = [pair for pair in pairs if pair not in tests and pair.good.grows]
    uncompared = tuple(pair for pair in pairs if pair not in tests and not pair.good.grows)

    is_in_doubt = any(run.kind == "inconclusive" for run in bad_runs) or bool(uncompared)
    judged = sum(not run.is_undecided for run in bad_runs)
    answer: DiffAnswer = "could not tell" if is_in_doubt or not judged else "leaks alike" if others else "no leak"
    sides = [side.listing.extended(Run, workload=target.name, env=side.job.label) for side in (good, bad)]
    report = DiffReport(
        about=describe_workload(target, bad.job),
        command=options.command_line,
        answer=answer,
        summary=_summary(len(tests), judged, is_in_doubt, good.job.label, bad.job.label),
        notes=tuple(_remarks(others)),
        good=sides[0],
        bad=sides[1],
        tests=tests,
        uncompared=uncompared,
        bisections=(),
    )
    yield report, bad_runs
    if tests:
        options = bad.options_for(tests[0].bad, options)
        invocation.context = replace(context, options=options)
        blamed, bisections = diff(bad.target_of(tests[0].id), options, invocation)
        blamed = replace(blamed, summary=report.summary, notes=(*report.notes, *blamed.notes))
        summarised = tuple(map(with_summary, bisections))
        yield DiffReport(**vars(blamed), tests=tests, uncompared=uncompared, bisections=summarised), bad_runs


def _summary(regressed: int, judged: int, is_in_doubt: bool, good: str, bad: str) -> str:
    if not judged:
        return f"could not tell, since no test could be judged with {bad}."
    verb = "leak" if regressed > 1 else "was seen to leak" if is_in_doubt and not regressed else "leaks"
    count = f"{regressed:,}" if regressed else "none"
    return f"{count} of {plural(judged, 'test')} {verb} with {bad} and not with {good}."


def _remarks(pairs: Sequence[RegressedTest]) -> Iterator[Remark]:
    """On the tests that leak on both sides."""

    def is_faster(pair: RegressedTest) -> bool:
        resource = pair.bad.resource or MEMORY
        return rate(pair.bad, resource) > _NOTABLY_FASTER * rate(pair.good, resource)

    if faster := [pair.id for pair in pairs if is_faster(pair)]:
        yield remark("tests leak faster", tests=faster)
    if alike := [pair.id for pair in pairs if not is_faster(pair)]:
        yield remark("tests leak alike", tests=alike)
