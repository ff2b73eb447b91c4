"""Tells which of the tests that gain in a sweep show one and the same leak. Pure."""

from collections.abc import Sequence

from .._model.probe import Residue, SweptTest

# Exact counters give one leak the same rate in two tests, but for the sizes of the tests' own data.
_SAME_RATE = 1.1


def _where(test: SweptTest) -> object:
    """The line that allocates or, if that is a test's, what it calls. Where neither tells, the test's function."""
    residue = test.residue or Residue()
    return (residue.place if residue.calls is None else residue.calls) or test.id.partition("[")[0]


def _are_alike(one: SweptTest, other: SweptTest) -> bool:
    """Whether much the same types accumulate, in one place or at one rate.

    The rate counts since one native function is called from many lines, and by many names.
    """
    if not (one.verdict and other.verdict and one.residue and other.residue):
        return False
    ours, theirs = {*one.residue.types}, {*other.residue.types}
    is_native_in_one = bool(one.residue.place) != bool(other.residue.place)
    if one.verdict.resource != other.verdict.resource or is_native_in_one or len(ours ^ theirs) > len(ours & theirs):
        return False
    slower, faster = sorted((one.verdict.rate or 0, other.verdict.rate or 0))
    return _where(one) == _where(other) or faster <= _SAME_RATE * slower


def grouped(gaining: Sequence[SweptTest]) -> list[list[SweptTest]]:
    """The first of each group gains most in a second, and so shows the leak soonest in every release."""

    def speed(test: SweptTest) -> float:
        return ((test.verdict and test.verdict.rate) or 0) / (test.seconds_per_call or 1)

    groups: list[list[SweptTest]] = []
    for test in sorted(gaining, key=speed, reverse=True):
        if group := next((group for group in groups if any(_are_alike(test, each) for each in group)), None):
            group.append(test)
        else:
            groups.append([test])
    return groups
