"""The accuracy benchmark's family and arithmetic. Nothing here runs a workload."""

import importlib

import pytest
from benchmarks.accuracy import family, parts
from benchmarks.accuracy.scoring import Answer, Trial, Truth, row

LEAK, CLEAN = Truth(True, 100, "memory"), Truth(False)


def test_a_seed_fixes_the_family() -> None:
    first = family.family(family.DEVELOPMENT_SEED, 70, 3)
    assert first == family.family(family.DEVELOPMENT_SEED, 70, 3)
    other = family.family(family.REPORTING_SEED, 70, 3)
    assert not {member.source for member in first} & {member.source for member in other}


def test_choosing_shapes_keeps_their_scripts() -> None:
    whole = family.family(7, family.DEFAULT_COUNT, 3)
    assert family.family(7, 6, 3, ["ring-buffer"]) == [member for member in whole if member.shape == "ring-buffer"]


@pytest.mark.parametrize("budget", [0.5, 3, 15, 60])
def test_every_shape_is_there_and_compiles(budget: float) -> None:
    members = family.family(family.DEVELOPMENT_SEED, family.DEFAULT_COUNT, budget)
    assert len({member.name for member in members}) >= 200
    assert {member.shape for member in members} == set(family.SHAPES)
    assert {member.truth.resource for member in members if member.truth.leaks} >= {"memory", "fds", "threads"}
    assert 0.4 < sum(member.truth.leaks for member in members) / len(members) < 0.6
    for member in members:
        assert "step" in compile(member.source, member.name, "exec").co_names


def test_true_rates_include_the_allocators_overhead() -> None:
    assert [parts.malloc_cost(size) for size in (1, 24, 25, 1000)] == [32, 32, 48, 1008]
    assert [parts.kept_bytes_cost(length) for length in (15, 16, 1000)] == [56, 72, 1064]


def test_a_row_counts_each_fault_among_the_workloads_that_could_have_it() -> None:
    pairs = [
        (LEAK, Answer("leak", rate=110, resource="memory")),
        (LEAK, Answer("leak", rate=70, resource="memory")),
        (LEAK, Answer("clean", 9)),
        (LEAK, Answer("inconclusive", rate=1, resource="memory")),
        (LEAK, Answer("cannot run")),
        (CLEAN, Answer("leak", 9, 5, "memory")),
        (CLEAN, Answer("clean", 1)),
        (CLEAN, Answer("clean", 2)),
    ]
    trials = [Trial("workload", truth, answer) for truth, answer in pairs]
    faults = [None, "rate off by -30%", "miss", "inconclusive", "cannot run", "false alarm", None, None]
    assert [trial.fault for trial in trials] == faults
    expected = ("1/4 (25.0%)", "1/3 (33.3%)", "1/7 (14.3%)", "1", "20.0%", "1/2 (50.0%)", "1.5 s")
    assert row("tool", "idle", trials)[2:] == expected
    assert row("tool", "idle", [])[2:] == ("-", "-", "-", "0", "-", "-", "-")


def test_rates_of_different_resources_are_not_compared() -> None:
    trial = Trial("threads", Truth(True, 0.5, "threads"), Answer("leak", rate=9000, resource="memory"))
    assert (trial.rate_error, trial.fault) == (None, "wrong resource")


def test_without_a_name_the_benchmarks_are_listed(capsys: pytest.CaptureFixture[str]) -> None:
    main = importlib.import_module("benchmarks.__main__").main
    assert main([]) == 0
    assert "accuracy" in capsys.readouterr().out
    assert main(["nonsense"]) == 2
