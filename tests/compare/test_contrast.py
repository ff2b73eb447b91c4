import pytest

from leakbisect._compare.contrast import Contrast
from leakbisect._measure.pool import Pool
from leakbisect._model.meters import MEMORY
from support.scripted import (
    BASE,
    Scripted,
    broken,
    buffer,
    clean,
    job_with,
    leaking,
    verdict,
)

CLEAN, LEAKING = job_with(tiny="1.0"), job_with(tiny="1.1")


def contrast_of(clean_side=clean, leaking_side=None, depth="scan"):
    executor = Scripted(lambda versions: clean_side if versions["tiny"] == "1.0" else leaking_side or leaking())
    return Contrast(verdict("flat"), verdict("leak", 2000), MEMORY, Pool(executor, 1), depth), executor.jobs


@pytest.mark.parametrize(
    ("other", "shows"),
    [
        (verdict("leak", 2000), True),
        (verdict("leak", 300), True),
        (verdict("leak", 100), False),  # a trickle is not this flood
        (verdict("flat"), False),
        (verdict("inconclusive", 1000), None),
        (broken(BASE), None),
    ],
)
def test_which_side_a_verdict_is_like(other, shows):
    assert contrast_of()[0].shows_the_leak(other) is shows


@pytest.mark.parametrize(("depth", "long"), [("scan", 1), ("full", 6)])
def test_confirming_takes_three_runs_of_each_side_and_a_long_one_of_the_leak(depth, long):
    contrast, jobs = contrast_of(depth=depth)
    assert contrast.confirms(CLEAN, LEAKING)
    assert [job.recipe for job in jobs].count(CLEAN.recipe) == 3
    assert (len(jobs), len(set(jobs)), sum(job.depth == "full" for job in jobs)) == (6, 6, long)
    assert (jobs[0].recipe, jobs[0].depth) == (LEAKING.recipe, "full")
    assert len(contrast.checks) == 6


@pytest.mark.parametrize(
    ("clean_side", "leaking_side"),
    [
        (clean, buffer()),
        (clean, leaking(100)),
        (clean, lambda job: (clean if job.repeat == 1 else leaking())(job)),
        (lambda job: (leaking() if job.repeat == 2 else clean)(job), leaking()),
        (broken, leaking()),
    ],
    ids=["levels off", "another leak", "leaks at times", "clean at times", "no clean side"],
)
def test_one_run_that_disagrees_keeps_it_unconfirmed(clean_side, leaking_side):
    assert not contrast_of(clean_side, leaking_side)[0].confirms(CLEAN, LEAKING)


def test_a_search_is_made_again_with_long_runs_only_if_it_fails():
    contrast, _ = contrast_of()
    assert (contrast.escalate(lambda: contrast.confirms(CLEAN, LEAKING)), contrast.depth) == (True, "scan")
    contrast, _ = contrast_of(buffer(), buffer(leak=2000))
    assert (contrast.escalate(lambda: contrast.confirms(CLEAN, LEAKING)), contrast.depth) == (True, "full")
