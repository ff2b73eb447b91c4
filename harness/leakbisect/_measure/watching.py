"""Records a source until its verdict is earned, and tells the verdict so far on the way."""

from collections.abc import Callable

from .._model.series import Series
from .._model.verdict import Verdict
from .._sources.source import Recording, Source, record
from .._verdict.burden import Criteria
from .._verdict.rule import judge
from .._verdict.stopping import is_settled

_SECONDS_BETWEEN_REPORTS = 1.0


def watch(source: Source, budget: float, criteria: Criteria, report: Callable[[Verdict], None]) -> Recording:
    reported = 0.0

    def has_seen_enough(series: Series) -> bool:
        nonlocal reported
        if series.seconds[-1] >= reported + _SECONDS_BETWEEN_REPORTS:
            reported = series.seconds[-1]
            report(judge(series, "budget", None, criteria))
        return is_settled(series, criteria)

    return record(source, budget, has_seen_enough)
