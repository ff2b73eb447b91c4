"""Clean runs last as long as it takes to clear them, and runs that are compared by their peaks do equal work."""

from dataclasses import replace

import pytest

from leakbisect._measure.pool import Pool
from leakbisect._model.meters import MEMORY
from leakbisect._report.findings import bisection
from leakbisect._search.run_lengths import RunLength, steps_for_equal_work
from support.peaks import PEAK, needing
from support.scripted import (
    BRIEF_STEPS,
    LONG_STEPS,
    PROGRAM,
    Scripted,
    bisect_releases,
    broken,
    by_depth,
    clean,
    edges,
    job_with,
    leaking,
    measured,
    verdict,
)

LATE = leaking(shown_at=15_000)


def test_a_quick_leak_costs_a_program_no_more_than_a_case():
    behaviours = [clean] * 5 + [leaking()] * 3 + [clean] * 5
    as_case, as_program = (bisect_releases(behaviours, **options)[1] for options in ({}, {"base": PROGRAM}))
    assert [job.label for job in as_program] == [job.label for job in as_case]
    assert {job.limits.outlast for job in as_program if job.limits.scale is None} == {None}


def test_once_a_leak_is_known_only_the_clean_side_of_an_edge_is_scanned_thoroughly():
    found, _ = bisect_releases([clean] * 5 + [leaking()] * 3 + [clean] * 5, exhaustive=True, bad="1.6")
    thorough = [version for version, probe in found.by_version.items() if probe.is_clean and not probe.is_brief]
    assert (found.windows[0].confirmed, thorough) == (True, ["1.4", "1.8"])


def test_what_a_partial_fix_leaves_is_found_although_a_brief_scan_misses_it():
    [window] = bisect_releases([clean, leaking(), leaking(20, shown_at=1500), clean])[0].windows
    assert (edges(window), window.shifts[0].after) == (["1.0", "1.1", "1.2", "1.3"], "1.2")


@pytest.mark.parametrize("width", [1, 2, 4])
def test_a_leak_that_no_glance_sees_is_found_by_thorough_scans(width):
    found, _ = bisect_releases([clean] * 6 + [leaking(shown_at=3000)] + [clean] * 3, width=width)
    assert edges(found.windows[0]) == ["1.5", "1.6", "1.6", "1.7"]


def test_no_release_is_cleared_by_a_glance():
    found, _ = bisect_releases([clean] * 6)
    assert (found.answer, any(probe.is_brief for probe in found.probes)) == ("no leak", False)


def test_a_glance_that_was_too_coarse_for_the_leak_is_made_again():
    def hidden_by_noise(job):
        return coarse(BRIEF_STEPS) if job.limits.scale == 0 else leaking()(job)

    [window] = bisect_releases([clean, hidden_by_noise, leaking(), clean])[0].windows
    assert edges(window) == ["1.0", "1.1", "1.2", "1.3"]


def test_a_long_run_that_is_too_coarse_does_not_refute_a_leak():
    found, _ = bisect_releases([clean, by_depth(leaking(), lambda job: coarse(LONG_STEPS)), clean])
    assert (found.answer, found.by_version["1.1"].kind) == ("could not tell", "inconclusive")
    assert "too coarse" in found.by_version["1.1"].reason


def coarse(length):
    return measured("flat", limit=5000, length=length)


def test_no_leak_rests_on_full_length_runs_and_says_what_it_left_out():
    found, jobs = bisect_releases([clean] * 4 + [broken] + [clean] * 6, PROGRAM)
    assert bisection.headline(found) == "no leak found in 10 releases of tiny; 1 more went untested."
    assert [job.label[6:-10] for job in jobs if job.depth == "full"] == ["1.10", "1.0", "1.3", "1.7"]
    words = " ".join(bisection.explanations(found))
    assert "for 100,000 steps or more, and with no leak above 4 B/step: 1.0, 1.3, 1.7, 1.10." in words
    assert "Only scanned, for as little as 4,096 steps: 1.1, 1.2, 1.5, 1.6, 1.8, 1.9." in words
    assert "compare the peaks with --peak" in words


def test_a_case_is_cleared_by_scans():
    found, jobs = bisect_releases([clean] * 4)
    assert (found.answer, {job.depth for job in jobs}) == ("no leak", {"scan"})


@pytest.mark.parametrize("width", [1, 3])
def test_a_late_leak_reopens_the_search_at_its_own_scale(width):
    behaviours, stored = [clean] * 9 + [LATE] * 12 + [clean] * 19, {}
    found, jobs = bisect_releases(behaviours, PROGRAM, width=width, stored=stored)
    [window] = found.windows
    assert (edges(window), window.confirmed) == (["1.8", "1.9", "1.20", "1.21"], True)
    checks = (check for edge in window.edges for check in edge.checks)
    assert min(p.length for p in (*found.by_version.values(), *checks) if p.is_clean) >= 30_000
    assert "1.39" in found.by_version and len(found.by_version) < 30
    assert "Scanned too briefly to show this leak" in " ".join(bisection.explanations(found))
    again, jobs = bisect_releases(behaviours, PROGRAM, width=width, stored=stored)
    assert (list(map(edges, again.windows)), jobs) == ([edges(window)], [])


def test_a_late_leak_in_every_release_is_no_window():
    assert bisect_releases([LATE] * 6, PROGRAM)[0].answer == "leaks alike"


def test_a_late_leak_behind_a_small_one_is_located_by_long_runs():
    small = leaking(50)
    found, _ = bisect_releases([small] * 3 + [by_depth(small, leaking(9000))] * 3, PROGRAM)
    [window] = found.windows
    assert (edges(window), window.confirmed) == (["1.2", "1.3", "1.5", None], True)


def test_a_release_that_the_user_saw_leak_is_run_at_full_length():
    found, _ = bisect_releases([clean] * 5 + [LATE] + [clean] * 20, PROGRAM, bad="1.5")
    assert list(map(edges, found.windows)) == [["1.4", "1.5", "1.5", "1.6"]]


def test_a_clean_side_too_slow_to_reach_the_leak_clears_nothing():
    def slow(job):
        return verdict("flat", length=min(clean(job).length, LONG_STEPS // 10))

    found, _ = bisect_releases([slow, LATE], PROGRAM)
    assert "could not tell: tiny 1.1 leaks, but no other run was long" in bisection.headline(found)


def test_a_usual_scan_that_stopped_early_is_made_again():
    length = RunLength(verdict("leak", 2000, shown_at=200), MEMORY)
    usual = length.run_of(PROGRAM, "scan", {}, may_be_brief=False)
    done = {usual: Scripted(lambda _: lambda job: verdict("flat", length=150)).measure(usual)}
    again = length.run_of(PROGRAM, "scan", done, may_be_brief=False)
    assert (usual.limits.outlast, again.limits.outlast) == (None, 512)


def test_late_growth_that_levels_off_is_not_pinned_on_the_releases_that_ran_long():
    fills_late = by_depth(clean, lambda job: verdict("bounded", plateau_at=50_000, ceiling=1e8))
    found, _ = bisect_releases([fills_late] * 9, PROGRAM)
    assert (found.answer, found.plateaus) == ("no leak", ())


UNTIMED = replace(PEAK, limits=replace(PEAK.limits, horizon=0))


class Timed(Scripted):
    """A job's version is how it ends. It takes 100 steps a second, or 2 if its version is 3."""

    def __init__(self, peak_at):
        def script(versions):
            pace = 2 if versions["tiny"] == "3" else 100
            return lambda job: needing(10, length=pace * job.limits.effective_budget, plateau_at=peak_at)(job)

        super().__init__(script)

    def measure(self, job, cancel=None):
        ending = ["failed", "budget", "finished", "budget"][int(job.recipe.requirements[0][-1])]
        return replace(super().measure(job), ending=ending)


def steps(endings, base=UNTIMED, form="step", peak_at=1):
    base = replace(base, workload=replace(base.workload, form=form))
    return steps_for_equal_work([job_with(base, tiny=ending) for ending in endings], Pool(Timed(peak_at), 1))


def test_the_slowest_release_that_runs_sets_the_steps_to_a_tenth_of_the_budget():
    assert (steps("01"), steps("01", form="run"), steps("013")) == (512, 512, 8)


def test_a_late_peak_gets_more_steps_but_no_more_than_the_slowest_release_can_do():
    assert (steps("13", peak_at=5), steps("13", peak_at=200)) == (16, 32)


def test_a_horizon_that_we_chose_keeps_the_budget():
    assert (UNTIMED.limits.with_horizon(8).effective_budget, PEAK.limits.effective_budget) == (60, 600)


def test_the_users_horizon_stands_and_what_ends_is_run_to_its_end():
    assert (steps("1", PEAK), steps("2", form="run"), steps("1", form="script")) == (64, 0, 0)


def test_a_scan_that_was_made_for_a_slower_run_of_the_leak_is_not_made_again():
    slow, quick = (RunLength(verdict("leak", 2000, shown_at=at), MEMORY) for at in (5000, 200))
    first = slow.run_of(PROGRAM, "scan", {}, may_be_brief=False)
    assert quick.run_of(PROGRAM, "scan", {first: Scripted(lambda _: clean).measure(first)}, may_be_brief=False) == first
