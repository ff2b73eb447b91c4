"""Finds the commit at which a state changes, given a way to test commits.

`git bisect` assumes that every commit in the new state descends from the change. That fails for a fix: a
branch that forked before the leak is clean too, and gets the credit. So this follows one chain of parents, on
which a change is always between a commit and its own parent, and enters a merged branch only if it forked
in the old state.
"""

from collections.abc import Callable
from dataclasses import dataclass

from .._search.minimise import boundary
from .repository import Repository

CommitTest = Callable[[str], bool | None]
"""Whether a commit is in the new state; None when it cannot be tested."""

_MOST_UNTESTABLE_IN_A_ROW = 12


@dataclass(frozen=True)
class Transition:
    before: str
    """The last commit of the chain that is in the old state."""
    suspects: tuple[str, ...]
    """The untestable commits after it, then the first that is in the new state."""


def earlier_start(repository: Repository, commit: str, test: CommitTest) -> str | None:
    """An ancestor in the old state, looked for in doubling strides."""
    line = repository.first_parents(commit)
    strides = dict.fromkeys(min(2**power, len(line) - 1) for power in range(len(line).bit_length() + 1))
    last_new = 0
    for back in filter(None, strides):
        state = test(line[back])
        if state is False:
            return line[back]
        last_new = back if state else last_new
    # A stride may have leapt over the old state, into commits that are too old to be tested.
    too_old = next((back for back in strides if back > last_new), last_new)
    while too_old - last_new > 1:
        state = test(line[middle := (last_new + too_old) // 2])
        if state is False:
            return line[middle]
        last_new, too_old = (middle, too_old) if state else (last_new, middle)
    return None


def find_transition(repository: Repository, old: str, new: str, test: CommitTest) -> Transition:
    """`old` is in the old state and an ancestor of `new`, which is in the new state."""
    chain = repository.path(old, new)
    low, high = boundary(len(chain) - 1, lambda position: test(chain[position]), _MOST_UNTESTABLE_IN_A_ROW)
    for position in range(high, low, -1):
        for merged in repository.parents(chain[position]):
            if merged == chain[position - 1]:
                continue
            fork = repository.branch_point(chain[low], merged)
            if fork and fork != merged and test(merged) and test(fork) is False:
                return find_transition(repository, fork, merged, test)
    return Transition(chain[low], tuple(chain[low + 1 : high + 1]))
