"""The sweep's rule, on tests whose counters are given as functions of the calls so far."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leakbisect._model.meters import FDS, LIVE_HEAP, MEMORY, OPEN_FDS, RESIDENT
from leakbisect._model.series import Sample, Series
from leakbisect._verdict.sweep import judge_sweep, next_order


def swept(heap=lambda calls: 0, resident=lambda calls: 0, fds=lambda calls: 0, seconds=0.001, budget=20):
    series, calls, order, more = Series("step"), 0, "repeat", 1
    while order == "repeat":
        calls += more
        reading = {LIVE_HEAP: 10**7 + heap(calls), RESIDENT: 10**8 + resident(calls), OPEN_FDS: 5 + fds(calls)}
        series.add(Sample(calls, (calls - 1) * seconds, {0: ("main", reading)}))
        order, more = next_order(series, budget)
    return judge_sweep(series, budget), order, calls


@given(st.integers(8, 10**6), st.floats(1e-5, 0.3), st.integers(0, 10**6))
def test_a_steady_gain_of_a_pointer_or_more_is_traced_at_any_pace_and_after_any_warm_up(size, seconds, warm_up):
    verdict, order, _ = swept(lambda calls: size * calls + warm_up * (calls > 1), seconds=seconds)
    assert (verdict.kind, verdict.resource, verdict.rate, order) == ("inconclusive", MEMORY, size, "trace")


@given(st.floats(1e-5, 0.3))
def test_a_leak_that_first_uses_up_the_allocators_seven_spare_blocks_still_shows(seconds):
    assert swept(lambda calls: 32 * max(calls - 8, 0), seconds=seconds)[0].kind == "inconclusive"


def test_a_test_at_rest_stops_early_and_says_what_it_could_have_missed():
    verdict, order, calls = swept(lambda calls: 5000 * min(calls, 10))
    assert (verdict.kind, verdict.detection_limit, order, calls) == ("flat", 4, "stop", 50)
    assert dict(verdict.growth(MEMORY).limits)[RESIDENT] == 4096


def test_what_an_earlier_test_frees_does_not_hide_a_leak():
    assert swept(lambda calls: 16 * calls - 50_000 * (calls > 30))[0].rate == 16


def test_a_descriptor_is_blamed_before_its_memory_and_another_allocator_shows_in_the_resident_size():
    assert swept(lambda calls: 200 * calls, fds=lambda calls: calls)[0].resource == FDS
    assert swept(resident=lambda calls: 8192 * calls)[0].rate == 8192


@pytest.mark.parametrize(("budget", "kind"), [(20, "untestable"), (128, "flat")])
def test_a_slow_test_is_skipped_unless_it_gets_the_budget_that_it_asks_for(budget, kind):
    verdict, _, _ = swept(seconds=1, budget=budget)
    assert verdict.kind == kind
    assert kind == "flat" or verdict.reason.endswith("--budget 128")
