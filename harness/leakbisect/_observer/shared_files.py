"""Files in /dev/shm take memory and belong to no process. A check shares that folder with the whole machine."""

import os

from .._model.meters import SHARED_MEMORY
from .._model.remark import remark
from .._model.series import Sample, Series
from .._model.verdict import Verdict
from .._verdict.rule import judge

_FOLDER = "/dev/shm"


class SharedFiles:
    def __init__(self) -> None:
        self._series = Series("step")

    def note(self, so_far: Series) -> None:
        """At the last sample of the check."""
        if so_far.steps[-1] > max(self._series.steps, default=-1) and os.path.isdir(_FOLDER):
            usage = os.statvfs(_FOLDER)
            used = (usage.f_blocks - usage.f_bfree) * usage.f_frsize
            self._series.add(Sample(so_far.steps[-1], so_far.seconds[-1], {0: (_FOLDER, {SHARED_MEMORY: used})}))

    def in_doubt(self, verdict: Verdict) -> Verdict:
        """Steady growth there may be another program's, so it is no leak. But it spoils a clean verdict."""
        own = judge(self._series, "budget")
        if not verdict.is_clean or own.kind != "leak":
            return verdict
        return verdict.doubted(remark("shared files pile up", rate=own.rate))
