"""Which points a bisection measures, and for how long."""

from dataclasses import replace
from datetime import date, timedelta

import pytest

from support.scripted import (
    Tiny,
    bisect_releases,
    bisect_scripted,
    broken,
    buffer,
    by_depth,
    clean,
    edges,
    leaking,
    verdict,
)


def long_runs(jobs):
    return sorted({job.recipe.requirements[0][-3:] for job in jobs if job.depth == "full"})


@pytest.mark.parametrize("width", [1, 2, 4])
def test_a_window_is_located_and_no_job_is_measured_twice(width):
    found, jobs = bisect_releases([clean] * 30 + [leaking()] * 40 + [clean] * 30, width=width)
    assert list(map(edges, found.windows)) == [["1.29", "1.30", "1.69", "1.70"]]
    assert len(found.by_version) < 50
    assert {found.by_version[version].depth for version in ("1.30", "1.69")} == {"full"}
    assert width > 1 or len(jobs) == len(set(jobs))


def test_only_the_bad_ends_of_a_window_are_run_long():
    _, jobs = bisect_releases([clean, leaking(), leaking(), leaking(), clean], exhaustive=True)
    assert long_runs(jobs) == ["1.1", "1.3"]


def test_a_cache_that_fools_the_scan_is_a_plateau():
    found, _ = bisect_releases([clean, buffer(50_000)])
    assert (found.answer, found.windows) == ("no leak", ())
    assert [plateau.first for plateau in found.plateaus] == ["1.1"]
    assert found.by_version["1.1"].ceiling == 200e6


def test_once_one_scan_is_refuted_every_scan_as_short_is_run_long():
    found, jobs = bisect_releases([buffer()] * 4)
    assert (found.answer, long_runs(jobs)) == ("no leak", ["1.0", "1.1", "1.2", "1.3"])


def test_a_leak_behind_a_buffer_that_fools_every_scan_is_confirmed_by_long_runs():
    found, _ = bisect_releases([buffer(), buffer(leak=3000)])
    [window] = found.windows
    assert (window.first_bad, window.confirmed) == ("1.1", True)
    assert {check.depth for check in window.edges[0].checks} == {"full"}


def test_one_long_run_is_enough_where_all_leak_alike():
    found, jobs = bisect_releases([leaking()] * 4)
    assert (found.answer, long_runs(jobs)) == ("leaks alike", ["1.3"])


def test_a_workload_that_always_fails_alike_is_given_up_unless_all_is_asked_for():
    assert len(bisect_releases([broken] * 40)[1]) == 8
    assert len(bisect_releases([broken] * 40, exhaustive=True)[1]) == 40


def test_a_change_of_rate_is_stated_only_between_long_runs():
    found, _ = bisect_releases(
        [clean, leaking(50_000), leaking(50_000), leaking(500), leaking(500), clean], exhaustive=True
    )
    [shift] = found.windows[0].shifts
    assert [(version, found.by_version[version].depth) for version in (shift.before, shift.after)] == [
        ("1.2", "full"),
        ("1.3", "full"),
    ]


@pytest.mark.parametrize(
    "second",
    [by_depth(leaking(6000), leaking(1000)), by_depth(leaking(60_000), leaking(1000))],
    ids=["alike", "warm-up"],
)
def test_a_rate_that_depends_on_the_length_of_a_run_is_no_change(second):
    first = by_depth(leaking(6000), leaking(1000))
    found, _ = bisect_releases([first, second, first, first, clean], exhaustive=True)
    assert found.windows[0].shifts == ()


def inconclusive_at_first(count):
    return lambda job: verdict("inconclusive", 2000) if job.depth == "full" and job.repeat < count else leaking()(job)


@pytest.mark.parametrize("rest", [[], [leaking()]], ids=["alone", "at an edge"])
def test_an_inconclusive_long_run_that_the_answer_depends_on_is_made_again(rest):
    [window] = bisect_releases([clean, inconclusive_at_first(2), *rest, clean])[0].windows
    assert (window.first_bad, window.suspects, window.confirmed) == ("1.1", (), True)


def test_a_pin_keeps_out_every_suspect():
    found, _ = bisect_releases([clean, inconclusive_at_first(9), leaking(), broken, clean])
    assert (found.windows[0].suspects, found.specifier) == (("1.1", "1.3"), "!=1.1,!=1.2,!=1.3")


def test_a_fix_that_was_backported_into_a_window_is_measured():
    axis, backport = Tiny(30), 19
    days = [date(2020, 1, 1) + timedelta(99 if position == backport else position) for position in range(30)]
    axis.points = [replace(point, series=at // 10, released=days[at]) for at, point in enumerate(axis.points)]

    def script(versions):
        return leaking() if (minor := int(versions["tiny"][2:])) in range(10, 26) and minor != backport else clean

    found, _ = bisect_scripted(axis, script)
    assert list(map(edges, found.windows)) == [["1.9", "1.10", "1.18", "1.19"], ["1.19", "1.20", "1.25", "1.26"]]


def in_series(behaviours, size, **changes):
    """An axis with series of `size` releases, and its script. `changes` gives positions for a point's flags."""
    axis = Tiny(len(behaviours))
    axis.points = [
        replace(point, series=(at // size,), **{flag: at in positions for flag, positions in changes.items()})
        for at, point in enumerate(axis.points)
    ]
    return axis, lambda versions: behaviours[int(versions["tiny"][2:])]


def leaking_at(count, *positions):
    return [leaking() if position in positions else clean for position in range(count)]


@pytest.mark.parametrize("width", [1, 3])
def test_a_leak_that_comes_back_in_the_same_series_is_found(width):
    found, _ = bisect_scripted(*in_series(leaking_at(21, 7, 12), 7), width=width)
    assert (found.specifier, found.upgrade_to) == ("!=1.12,!=1.7", "1.13")
    assert all(window.confirmed for window in found.windows)


def test_the_release_that_the_user_has_is_measured_and_the_upgrade_starts_from_it():
    axis, script = in_series(leaking_at(30, 3, 20), 5)
    assert bisect_scripted(axis, script, bad="1.20")[0].specifier == "!=1.20"
    found, _ = bisect_scripted(axis, script, good="1.20", installed="1.3")
    assert (found.specifier, found.upgrade_to, found.installed) == ("!=1.20,!=1.3", "1.4", "1.3")


def test_an_upgrade_is_measured_clean_and_not_yanked():
    behaviours = [clean, clean, leaking(), clean, broken, clean, clean, clean, clean, clean]
    found, _ = bisect_scripted(*in_series(behaviours, 1, yanked={3}), bad="1.2")
    assert (found.windows[0].first_fixed, found.upgrade_to, found.by_version["1.5"].kind) == ("1.3", "1.5", "flat")


def test_there_is_no_upgrade_from_a_window_that_is_open():
    assert bisect_releases([clean, leaking(), clean, leaking()], exhaustive=True)[0].upgrade_to is None


def versions_in(jobs):
    return {int(job.recipe.requirements[0].partition(".")[2]) for job in jobs}


def test_nothing_is_compiled_for_a_window_among_the_wheels():
    found, jobs = bisect_scripted(*in_series([broken] * 10 + leaking_at(10, 6), 2, is_compiled=range(10)), width=2)
    assert (found.specifier, min(versions_in(jobs))) == ("!=1.16", 10)


@pytest.mark.parametrize(("wheels", "answer"), [(leaking_at(10, 0, 1), "windows"), ([clean] * 10, "no leak")])
def test_old_sources_that_do_not_build_are_given_up_together(wheels, answer):
    found, jobs = bisect_scripted(*in_series([broken] * 10 + wheels, 2, is_compiled=range(10)))
    assert (found.answer, min(versions_in(jobs))) == (answer, 8)
    assert "the later 1.8, 1.9 failed: 8 releases from 1.0 to 1.7." in " ".join(found.notes)


def test_sources_that_build_are_searched_once_the_wheels_leave_an_edge_open():
    behaviours = [*leaking_at(9, *range(4, 9)), broken, *leaking_at(6, 0)]
    [window] = bisect_scripted(*in_series(behaviours, 2, is_compiled=range(10)))[0].windows
    assert edges(window) == ["1.3", "1.4", "1.10", "1.11"]
