"""When a sample includes a full garbage collection, which takes a tenth of a second in a heap like TensorFlow's."""

from ..._model.meters import RESIDENT
from ..._model.series import Series
from .pace import WORK_PER_SAMPLING

_FEWEST_PER_BUDGET = 6
# Garbage that is found late has swollen every sample before it, and its going looks like the end of a leak.
_GROWTH_TO_CHECK = 8 << 20


class CollectionSchedule:
    def __init__(self, budget: float) -> None:
        self.is_full = True
        """Whether the sample under way has one."""
        self.is_always_full = False
        self.is_needed = False
        """Whether it may not be left out, as it is in a process that shares its heap with forked children."""
        self.doubted_until = 0.0
        """Garbage that was left swells the resident size too, which needs time to show that it has stopped."""
        self._longest_wait = budget / _FEWEST_PER_BUDGET
        self._due = 0.0
        self._growth_due = _GROWTH_TO_CHECK

    @property
    def order(self) -> int:
        """As the agent reads it: none, a routine one or a needed one."""
        return 2 if self.is_needed or self.is_always_full else int(self.is_full)

    def found_garbage(self, worked: float) -> None:
        if not self.is_always_full:
            self.is_always_full, self.doubted_until = True, 2 * worked

    def plan(self, so_far: Series, cost: float) -> None:
        """After a sample that took `cost` seconds, for the next one."""
        worked, sizes = so_far.seconds[-1], so_far.after_set_up().total(RESIDENT)
        grown = sizes[-1] - sizes[0]
        self.is_needed = False
        if self.is_full:
            self._due = worked + min(WORK_PER_SAMPLING * cost, self._longest_wait)
        self.is_full = self.is_always_full or worked >= self._due or grown >= self._growth_due
        if self.is_full:
            self._growth_due = max(self._growth_due, 2 * grown)
