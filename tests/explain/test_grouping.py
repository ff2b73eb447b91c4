import pytest

from leakbisect._explain.grouping import grouped
from leakbisect._model.meters import FDS, MEMORY
from leakbisect._model.probe import Residue, SweptTest
from leakbisect._model.verdict import Verdict


def gaining(name, rate, types="", place="", calls=None, resource=MEMORY, seconds=1):
    residue = Residue(tuple(types.split()), place, calls)
    return SweptTest(name, Verdict("inconclusive", "step", resource, rate), seconds, residue)


@pytest.mark.parametrize(
    ("one", "other", "are_one_leak"),
    [
        (gaining("a", 100, "dict", "lib.py:1"), gaining("b", 900, "dict", "lib.py:1"), True),
        (gaining("a", 100, "dict", "lib.py:1"), gaining("b", 900, "dict", "lib.py:2"), False),
        (gaining("a", 100, "dict", "lib.py:1"), gaining("b", 100, "list", "lib.py:1"), False),
        (gaining("a", 100, "", "t.py:1", ("loads",)), gaining("b", 900, "", "t.py:2", ("loads",)), True),
        (gaining("a", 100, "", "t.py:1", ("loads",)), gaining("b", 900, "", "t.py:2", ("dumps",)), False),
        (gaining("a", 700, "frame list KeyError", "t.py:1", ()), gaining("b", 720, "frame list", "t.py:2", ()), True),
        (gaining("a", 100, "", "t.py:1", ()), gaining("b", 900, "", "t.py:1", ()), False),
        (gaining("a[1]", 100), gaining("a[2]", 900), True),
        (gaining("a", 100), gaining("b", 900), False),
        (gaining("a", 100), gaining("b", 100, "", "t.py:1", ()), False),
        (gaining("a[1]", 1), gaining("a[2]", 1, resource=FDS), False),
    ],
)
def test_one_leak_has_the_same_types_in_one_place_or_at_one_rate(one, other, are_one_leak):
    assert len(grouped([one, other])) == len(grouped([other, one])) == 2 - are_one_leak


def test_the_test_that_gains_most_in_a_second_stands_for_its_group():
    slow, quick = gaining("a[slow]", 900, seconds=0.1), gaining("a[quick]", 100, seconds=0.001)
    assert grouped([slow, quick]) == [[quick, slow]]
