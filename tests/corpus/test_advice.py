"""Which release is advised, which is measured for that, and what is pinned."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from leakbisect._corpus.advice import advice_for
from leakbisect._corpus.indexing import advised, among
from leakbisect._report.conclusions import avoidance
from leakbisect._search.upgrade import with_upgrade
from support.evidence import drawn_history
from support.scripted import Scripted, Tiny, bisect_releases, broken, clean, leaking


def known(*histories, package="tiny"):
    return [among(drawn_history(f"use-{at}", package, text), [])[0] for at, text in enumerate(histories)]


ADVICE = {
    "the fix": (["1.0:flat 1.1:leak 1.2:flat 1.3:flat"], ("1.2", None, "!=1.1")),
    "an open start": (["1.1:leak 1.2:flat"], ("1.2", None, ">=1.2")),
    "no fix": (["0.9:flat 1.0:flat 1.1:leak"], (None, "1.0", "<1.1")),
    "a long window": (["1.0:flat 1.1:leak 1.2 1.3 1.4:leak 1.5:flat"], ("1.5", None, ">=1.5")),
    "a whole series": (["1.0:flat 1.1:leak 1.1.1 1.1.2 1.1.3:leak 1.2:flat"], ("1.2", None, "!=1.1.*")),
    "the fix leaks otherwise": (
        ["1.0:flat 1.1:leak 1.2:flat 1.3 1.4:flat", "1.1:flat 1.2:leak 1.3:flat"],
        ("1.4", None, "!=1.1,!=1.2"),
    ),
    "a long window later": (
        ["1.0:flat 1.1:leak 1.2:flat", "1.3:flat 2.0:leak 2.1 2.2 2.3:leak 3.0:flat"],
        ("1.2", None, "!=1.1,<2.0"),
    ),
    "a leak that goes on": (["1.0:flat 1.1:leak 1.2:flat 9.0:flat", "1.1:flat 1.2:leak"], (None, None, None)),
    "the way back leaks too": (
        ["0.8:flat 0.9:flat 1.1:leak", "0.8:flat 0.9:leak 1.1:flat"],
        (None, "0.8", "<0.9"),
    ),
}


@pytest.mark.parametrize(("histories", "expected"), ADVICE.values(), ids=ADVICE)
def test_the_advice_for_a_release(histories, expected):
    advice = advice_for("tiny", Version("1.1"), known(*histories))
    assert (advice.upgrade_to, advice.go_back_to, advice.pin) == expected


def test_there_is_no_advice_outside_the_windows_of_the_package():
    bisections = known("1.0:flat 1.1:leak 1.2:flat")
    assert advice_for("tiny", Version("1.2"), bisections) is None
    assert advice_for("other", Version("1.1"), bisections) is None


def test_a_minor_version_of_python_stands_for_its_patches():
    histories = "3.11:flat 3.12:leak 3.13:flat", "3.13.5:flat 3.14.0:leak 3.14.1:flat"
    advice = advice_for("python", Version("3.12.4"), known(*histories, package="python"))
    assert (advice.upgrade_to, advice.pin) == ("3.13", "!=3.12.*,!=3.14.0")


RELEASES = [f"1.{minor}.{patch}" for minor in range(5) for patch in range(3)]


@given(st.lists(st.sets(st.sampled_from(RELEASES), min_size=1, max_size=9), min_size=1, max_size=3), st.data())
def test_a_pin_is_short_and_allows_the_advised_release_and_none_that_leaks(uses, data):
    bad = set().union(*uses)
    histories = (" ".join(f"{each}:{'leak' if each in use else 'flat'}" for each in RELEASES) for use in uses)
    version = data.draw(st.sampled_from(sorted(bad)))
    advice = advice_for("tiny", Version(version), known(*histories))
    assert advice.upgrade_to == next((each for each in RELEASES if each > version and each not in bad), None)
    if target := advice.upgrade_to or advice.go_back_to:
        pin = SpecifierSet(advice.pin)
        assert (target in pin, list(pin.filter(bad))) == (True, [])
        assert len(pin) <= 3


def test_where_every_fixed_release_has_another_leak_the_pin_keeps_out_this_one():
    found = drawn_history("own", "tiny", "1.0:flat 1.1:leak 1.2 1.3 1.4:leak 1.5:flat")
    found = advised(found, known("1.0:flat 1.1:leak"))
    assert (found.upgrade_to, found.pin, avoidance(found)) == (None, None, "tiny>=1.5")


@pytest.mark.parametrize(
    ("later", "measured", "upgrade_to"),
    [([clean, clean], ["1.5"], "1.5"), ([broken, clean], ["1.5", "1.6"], "1.6"), ([leaking(), clean], ["1.5"], None)],
)
def test_the_first_release_after_the_other_windows_is_measured(later, measured, upgrade_to):
    behaviours = [clean, leaking(), clean, clean, clean, *later]
    found, others = bisect_releases(behaviours[:3])[0], known("1.1:flat 1.2:leak 1.3:leak 1.4:flat")
    axis, executor = Tiny(len(behaviours)), Scripted(lambda versions: behaviours[int(versions["tiny"][2:])])
    axis.points = [replace(point, yanked=point.label == "1.4") for point in axis.points]
    extended = advised(with_upgrade(found, [axis], others, executor.measure), others)
    assert (list(extended.by_version)[3:], extended.upgrade_to) == (measured, upgrade_to)
    assert extended.windows == found.windows
