"""What the measurements along an axis come to."""

from leakbisect._commands.status import Status, status_of
from leakbisect._report import bisection_phrases, markdown
from leakbisect._report.upstream import upstream_report
from leakbisect._report.wording import words
from support.scripted import (
    bisect_releases,
    broken,
    by_depth,
    clean,
    edges,
    leaking,
)


def test_each_edge_knows_whether_it_opens_or_closes_its_window():
    [window] = bisect_releases([clean, leaking(), clean])[0].windows
    assert [(e.role, e.older, e.newer) for e in window.edges] == [("introduced", "1.0", "1.1"), ("fixed", "1.1", "1.2")]
    [window] = bisect_releases([leaking(), clean])[0].windows
    assert [edge.role for edge in window.edges] == ["fixed"]


def test_measuring_everything_finds_a_second_window():
    found, _ = bisect_releases([clean, leaking(), clean, leaking()], exhaustive=True)
    assert list(map(edges, found.windows)) == [["1.0", "1.1", "1.1", "1.2"], ["1.2", "1.3", "1.3", None]]
    assert (found.complete, found.specifier) == (True, "!=1.1,!=1.3")


def test_releases_inside_a_window_are_inferred_and_nothing_is_said_of_others():
    found, _ = bisect_releases([clean] * 8 + [leaking()] * 8, good="1.7", bad="1.8")
    statuses = [row.status for row in found.releases]
    assert (statuses[1], statuses[7], statuses[9], found.complete) == (
        "not measured",
        "measured",
        "inferred leak",
        False,
    )


def test_no_leak_needs_every_release_and_a_wrong_hint_is_not_believed():
    found, _ = bisect_releases([clean] * 3, bad="1.2")
    assert (found.answer, found.windows, found.complete, len(found.probes)) == ("no leak", (), True, 3)
    assert "--bad 1.2 did not hold" in words(found.notes[0])
    assert status_of(found) == Status.ANSWERED


def test_releases_that_leak_alike_point_elsewhere():
    found, _ = bisect_releases([leaking()] * 2)
    assert "all 2 releases of tiny leak alike" in bisection_phrases.headline(found)
    assert "bisect python" in " ".join(bisection_phrases.explanations(found))
    assert status_of(found) == Status.ANSWERED


def test_a_fluke_that_the_repeats_contradict_is_not_advised_against():
    found, _ = bisect_releases([clean, lambda job: (clean if job.repeat else leaking())(job)])
    [window] = found.windows
    assert (window.confirmed, window.edges[0].agreeing, found.specifier) == (False, 2, "")
    assert status_of(found) == Status.COULD_NOT_TELL
    assert "Unconfirmed memory leak" in markdown.export(upstream_report(found))


def test_a_release_that_dies_of_its_leak_is_not_cleared():
    found, _ = bisect_releases([clean, by_depth(leaking(), broken)])
    assert (found.answer, found.complete, status_of(found)) == ("could not tell", False, Status.COULD_NOT_TELL)
    assert "long run failed: ImportError" in words(found.probes["1.1"].verdict.reason)
