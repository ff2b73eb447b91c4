"""From two peaks to the differences that account for the rise."""

import pytest

from leakbisect._compare.blame import Blame
from leakbisect._compare.causes import find_causes
from leakbisect._compare.peak_sides import compare_peaks
from leakbisect._compare.sides import Side
from leakbisect._measure.pool import Pool
from leakbisect._model.meters import MEMORY
from leakbisect._model.peaks import Threshold
from support.peaks import PEAK, capped, needing
from support.scripted import Scripted, broken, job_with


@pytest.mark.parametrize(
    ("good", "bad", "answer"),
    [
        (needing(100), needing(130), None),
        (needing(100), capped(500), None),
        (needing(100), needing(110), "no rise"),
        (needing(200), needing(100), "reversed"),
        (needing(100, 140, 100), needing(150), "could not tell"),
        (capped(500), capped(500), "could not tell"),
        (needing(100), broken, "could not tell"),
    ],
)
def test_two_sides_are_compared_by_three_runs_each(good, bad, answer):
    pool = Pool(Scripted(lambda versions: good if versions["a"] == "1" else bad), 1)
    assert compare_peaks(job_with(PEAK, a="1"), job_with(PEAK, a="2"), pool).without_rise == answer


@pytest.mark.parametrize(
    ("costs", "causes"),
    [({"c": 100}, ["c"]), ({"b": 100, "e": 100}, ["b", "e"]), ({"a": 25, "d": 900}, ["d"]), ({"ad": 100}, ["ad"])],
)
def test_the_changes_that_account_for_the_rise_are_blamed(costs, causes):
    def script(versions):
        return needing(100 + sum(cost for names, cost in costs.items() if all(versions[n] == "2" for n in names)))

    pool = Pool(Scripted(script), 1)
    jobs = [job_with(PEAK, **dict.fromkeys("abcdef", version)) for version in "12"]
    blame = Blame(*map(Side, jobs, pool.measure_all(jobs)), MEMORY, pool, None, threshold=Threshold())
    assert ["".join(change.package for change in cause) for cause in find_causes(blame)[0]] == causes
