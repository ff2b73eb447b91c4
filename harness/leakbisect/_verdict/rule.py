"""The verdict on a run that has ended. How it ended, and where, can overrule what its series shows."""

from dataclasses import dataclass, replace

from .._model.remark import Remark, remark
from .._model.series import Ending, Series
from .._model.verdict import Kind, Verdict
from . import thresholds as t
from .burden import Criteria
from .clause import Rule
from .clauses import assess
from .signals import Signal, signals

_A_CASE = Criteria()


@dataclass(frozen=True)
class _EndedRun:
    series: Series
    signals: list[Signal]
    verdict: Verdict
    """As far as the clauses so far have decided."""
    ending: Ending
    failure: Remark | None
    criteria: Criteria

    @property
    def horizon(self) -> int:
        return self.criteria.horizon

    @property
    def seconds(self) -> float:
        return self.series.seconds[-1] if self.series.seconds else 0

    @property
    def is_cut_off(self) -> bool:
        """Whether a limit ended it before its growth had shown its nature."""
        is_clear = self.verdict.kind == "leak" or any(signal.state == "filling" for signal in self.signals)
        return self.ending == "exhausted" and not is_clear

    @property
    def is_short_of_horizon(self) -> bool:
        return 0 < self.verdict.horizon < self.horizon

    def blank(self, kind: Kind, reason: Remark | None = None) -> Verdict:
        return Verdict(kind, self.series.unit, horizon=self.verdict.horizon, reason=reason)

    def why_short_of_horizon(self, is_growing: bool) -> Remark:
        """With the limit that ended it, or else the budget that would reach the horizon."""
        return remark(
            "short of the horizon",
            self.failure if self.ending == "exhausted" else None,
            is_growing=is_growing,
            reached=self.verdict.horizon,
            horizon=self.horizon,
            unit=self.series.unit,
            budget=t.HORIZON_MARGIN * self.seconds * self.horizon / self.verdict.horizon,
        )

    def why_undecided(self) -> Remark:
        verdict, unit = self.verdict, self.series.unit
        if self.ending == "finished":
            return remark("ended too soon", length=verdict.horizon if unit == "step" else self.seconds, unit=unit)
        budget = max(t.NEXT_BUDGET_FACTOR * self.seconds, t.SMALLEST_NEXT_BUDGET)
        return remark("undecided", verdict.reason, budget=budget, has_rate=verdict.rate is not None, unit=unit)


def _is_sustained(signal: Signal) -> bool:
    found = signal.trend
    return (
        signal.state == "unclear"
        and not signal.headroom
        and found.rises >= t.SUSTAINED_RISES
        and found.total >= t.SUSTAINED_NOTABLES * signal.meter.resource.notable
        and found.gain > t.SUSTAINED_SHARE * found.total
    )


ENDING: Rule[_EndedRun, Verdict] = Rule()


@ENDING.clause("failed")
def _failed(run: _EndedRun) -> Verdict | None:
    """A crash is never clean."""
    return run.blank("untestable", run.failure) if run.ending == "failed" else None


@ENDING.clause("grew into a limit")
def _grew_into_a_limit(run: _EndedRun) -> Verdict | None:
    """Sustained growth that used up all there was is a leak, steady or not."""
    if run.is_cut_off and any(map(_is_sustained, run.signals)):
        return assess(run.series, [replace(s, state="leaking") if _is_sustained(s) else s for s in run.signals])
    return None


@ENDING.clause("jumped to a limit")
def _jumped_to_a_limit(run: _EndedRun) -> Verdict | None:
    """One large allocation says nothing of a leak."""
    return run.blank("untestable", run.failure) if run.is_cut_off else None


@ENDING.clause("too short")
def _too_short(run: _EndedRun) -> Verdict | None:
    """Anything looks steady, or flat, for a moment."""
    is_short = run.ending != "exhausted" and run.verdict.horizon < t.SHORTEST_RUN[run.series.unit]
    return run.blank("inconclusive") if is_short else None


HORIZON: Rule[_EndedRun, Verdict] = Rule()


@HORIZON.clause("growing short of the horizon")
def _growing_short_of_the_horizon(run: _EndedRun) -> Verdict | None:
    """The user has said that a buffer may fill for longer, so the growth is projected and not judged."""
    if not (run.is_short_of_horizon and run.verdict.kind in ("leak", "inconclusive") and run.verdict.rate):
        return None
    reason = run.why_undecided() if run.ending == "finished" else run.why_short_of_horizon(is_growing=True)
    return replace(run.verdict.doubted(reason), ceiling=run.verdict.rate * run.horizon)


@HORIZON.clause("quiet short of the horizon")
def _quiet_short_of_the_horizon(run: _EndedRun) -> Verdict | None:
    """Growth may start later. Only a fixed allocation that is being filled, which has a rate, stays `bounded`."""
    if run.is_short_of_horizon and run.verdict.is_clean and not run.verdict.rate and run.ending == "budget":
        return run.verdict.doubted(run.why_short_of_horizon(is_growing=False))
    return None


def _overruled(rule: Rule[_EndedRun, Verdict], run: _EndedRun) -> Verdict | None:
    decision = rule.apply(run)
    return replace(decision[1], clause=decision[0]) if decision else None


def _shown_at(series: Series) -> float:
    """The length of the shortest run that was a leak, with no longer one clean."""
    xs = series.positions
    shown = checked = xs[-1]
    for end in range(len(xs) - 1, 0, -1):
        if xs[end - 1] * t.PREFIX_SPACING <= checked:
            checked, shorter = xs[end - 1], series.between(0, end)
            verdict = assess(shorter, list(signals(shorter)))
            if verdict.is_clean or verdict.rate is None:
                break
            shown = checked if verdict.kind == "leak" else shown
    return shown


def judge(series: Series, ending: Ending, failure: Remark | None = None, criteria: Criteria = _A_CASE) -> Verdict:
    series = series.after_set_up()
    found = list(signals(series))
    run = _EndedRun(series, found, assess(series, found), ending, failure, criteria)
    run = replace(run, verdict=_overruled(ENDING, run) or run.verdict)
    if verdict := _overruled(HORIZON, run):
        return verdict
    if run.verdict.kind == "leak" and criteria.is_program:
        return replace(run.verdict, shown_at=_shown_at(series))
    return replace(run.verdict, reason=run.why_undecided()) if run.verdict.kind == "inconclusive" else run.verdict
