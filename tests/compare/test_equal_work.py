from dataclasses import replace

from leakbisect._compare.equal_work import steps_for
from leakbisect._measure.pool import Pool
from support.peaks import PEAK, needing
from support.scripted import Scripted, job_with

UNTIMED = replace(PEAK, limits=replace(PEAK.limits, horizon=0))


class Timed(Scripted):
    """A job's version is how it ends, and it takes 100 steps a second."""

    def __init__(self):
        super().__init__(lambda versions: lambda job: needing(10, horizon=100 * job.limits.longest)(job))

    def measure(self, job, cancel=None):
        ending = ["failed", "budget", "finished"][int(job.recipe.requirements[0][-1])]
        return replace(super().measure(job), ending=ending)


def steps(endings, base=UNTIMED, form="step"):
    base = replace(base, workload=replace(base.workload, form=form))
    return steps_for([job_with(base, tiny=ending) for ending in endings], Pool(Timed(), 1))


def test_the_first_release_that_runs_sets_the_steps_to_a_tenth_of_the_budget():
    assert steps("01") == steps("01", form="run") == 512


def test_the_users_horizon_stands_and_what_ends_is_run_to_its_end():
    assert (steps("1", PEAK), steps("2", form="run"), steps("1", form="script")) == (64, 0, 0)
