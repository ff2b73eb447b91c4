"""What to tell the user about a probe besides its verdict: the next step after a failure, and what it could not see."""

from collections.abc import Iterator

from .._model.limits import Limits
from .._model.remark import Remark, remark
from .._sources.launched.journal import Journal
from .._sources.launched.workload import Circumstances
from . import isolation_advice


def with_likely_cause(failure: Remark, circumstances: Circumstances, limits: Limits) -> Remark:
    """`failure` is scrubbed."""
    if failure.error.startswith("ModuleNotFoundError"):
        return remark("needs a package", failure)
    return isolation_advice.with_likely_cause(failure, circumstances.isolation, circumstances.output, limits)


def blind_spots(circumstances: Circumstances, journal: Journal) -> Iterator[Remark]:
    if journal.uncounted:
        yield remark("counters stepped aside", missed=sorted(journal.uncounted))
    yield from isolation_advice.gaps(circumstances.isolation)
    if not circumstances.sees_anonymous_memory:
        yield remark("no proc")
    if circumstances.uses_gpu:
        yield remark("uses a gpu")
