"""Files in /dev/shm take memory and belong to no process. A check shares that folder with the whole machine."""

import os
import time

from .._model.meters import SHARED_MEMORY
from .._model.remark import remark
from .._model.series import Sample, Series
from .._model.verdict import Verdict
from .._verdict.rule import judge

_FOLDER = "/dev/shm"
_CONTROL_SECONDS = 0.5


def _used() -> int:
    usage = os.statvfs(_FOLDER)
    return (usage.f_blocks - usage.f_bfree) * usage.f_frsize


def _grows_meanwhile() -> bool:
    """The host is paused, so then another program is at work there."""
    before = _used()
    time.sleep(_CONTROL_SECONDS)
    return _used() > before


class SharedFiles:
    def __init__(self) -> None:
        self._series = Series("step")

    def note(self, so_far: Series) -> None:
        """At the last sample of the check."""
        if so_far.steps[-1] > max(self._series.steps, default=-1) and os.path.isdir(_FOLDER):
            self._series.add(Sample(so_far.steps[-1], so_far.seconds[-1], {0: (_FOLDER, {SHARED_MEMORY: _used()})}))

    def in_doubt(self, verdict: Verdict) -> Verdict:
        """Steady growth there may still be another program's, so it is no leak. But it spoils a clean verdict."""
        own = judge(self._series, "budget")
        if not verdict.is_clean or own.kind != "leak" or _grows_meanwhile():
            return verdict
        return verdict.doubted(remark("shared files pile up", rate=own.rate))
