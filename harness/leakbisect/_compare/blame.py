"""Which of the differences between a clean and a leaking environment carry the leak."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

from .._measure.job import Job
from .._measure.pool import Pool
from .._model.contents import PYTHON
from .._model.findings import Change, Check
from .._model.probe import Probe
from .._model.verdict import Resource, Verdict
from .._releases.index import Index
from .._search.minimise import minimise
from .._search.outcomes import carries, rate
from .._verdict.rule import Depth
from .mixes import lacking_wheels, mix
from .sides import Move, Side, asked_for, differences, moves

# Wider than the scatter between runs, and narrow enough that a trickle is not blamed for a flood.
_TRICKLE = 8
# Where hardly any mix installs, the search would otherwise try the square of the differences.
_MOST_MIXES = 200
_MOST_NAMED = 2

Mix = frozenset[Move]


def leaks_like(verdict: Verdict, good: Verdict, bad: Verdict, resource: Resource) -> bool | None:
    """Whether a probe shows the leak that tells `bad` from `good`; None when it speaks for neither."""
    if carries(verdict, good, resource) and _TRICKLE * rate(verdict, resource) >= rate(bad, resource):
        return True
    return False if carries(bad, verdict, resource) else None


def flatten(chosen: Iterable[Move]) -> list[Change]:
    return [change for move in chosen for change in move]


@dataclass
class Blame:
    """Measures mixes of two environments, and keeps each as a check."""

    good: Side
    bad: Side
    resource: Resource
    pool: Pool
    index: Index
    checks: dict[Job, Check] = field(default_factory=dict)
    depth: Depth = "scan"
    gave_up: bool = False
    """Whether it ran out of mixes to try, so that a smaller set may do."""

    def __post_init__(self) -> None:
        self.moves = moves(self.good, self.bad)
        self._needs: dict[Mix, Mix] = {}

    def culprits(self, suspect: str) -> list[Change]:
        """The suspect, if changing it alone carries the leak; else the smallest set that does, if one holds."""
        alone = frozenset(move for move in self.moves if any(change.package == suspect for change in move))
        rest = frozenset(self.moves) - alone
        if not rest:
            return flatten(alone)
        if alone:
            self._measure((alone, self.depth), (rest, self.depth))
            added, kept = self.leaks(alone), self.leaks(rest)
            # Unless undoing it ends the leak, what its scan showed may be a warm-up beside another's leak.
            if added and (kept is False or self.leaks(alone, "full")):
                return flatten(alone)
            if added is None and kept is False and not self.brought_along(rest):
                return flatten(alone)
        return flatten(self.smallest(self.moves))

    def smallest(self, among: Sequence[Move]) -> list[Move]:
        """Empty when no set holds up: a long run of it must leak, and the good side, pinned alike, must not."""
        depths: list[Depth] = ["scan", "full"] if self.depth == "scan" else ["full"]
        for self.depth in depths:
            # A scan takes a long warm-up for a leak, and can miss one that starts late.
            found = self._narrow(list(among))
            if not found:
                continue
            # The rest, which shows whether undoing these mends the bad side, runs beside the long run.
            self._measure((frozenset(found), "full"), (frozenset(among) - frozenset(found), self.depth))
            if self.leaks(frozenset(found), "full"):
                return found
        return []

    def leaks(self, chosen: Mix, depth: Depth | None = None) -> bool | None:
        """Whether the good side leaks with these moves made; None when that cannot be told."""
        probe = self.probe(chosen, depth)
        if probe is None:
            return None
        return leaks_like(probe.verdict, self.good.probe.verdict, self.bad.probe.verdict, self.resource)

    def probe(self, chosen: Mix, depth: Depth | None = None) -> Probe | None:
        return self._measure((chosen, depth or self.depth)).get(chosen)

    def brought_along(self, chosen: Mix) -> list[Change]:
        """What the installer changed beyond the mix, because its packages need it."""
        probe = self.probe(chosen)
        if not (probe and probe.contents):
            return []
        asked = {change.package for change in flatten(chosen)}
        made = differences(self.good, Side(self._job(chosen, self.depth), probe))
        return [change for change in made if change.package not in (*asked, PYTHON)]

    def _narrow(self, among: list[Move]) -> list[Move]:
        likely = asked_for(among, self.good, self.bad)
        tries = [likely, among] if 0 < 2 * len(likely) <= len(among) else [among]
        self._measure((frozenset(), self.depth), (frozenset(tries[0]), self.depth))
        if self.leaks(frozenset()) is not False:
            return []
        for suspects in tries:
            if self.leaks(self._completed(frozenset(suspects), among)):
                rough = minimise(suspects, lambda chosen: self._try(self._completed(chosen, among)))
                whole = self._completed(frozenset(rough), among)
                return minimise([move for move in among if move in whole], self._try)
        return []

    def _try(self, chosen: Mix) -> bool | None:
        if len(self.checks) >= _MOST_MIXES and self._job(chosen, self.depth) not in self.checks:
            self.gave_up = True
            return None
        return self.leaks(chosen)

    def _completed(self, chosen: Mix, among: list[Move]) -> Mix:
        """With the moves that it cannot be installed without, as far as the installer's complaints name them."""
        while True:
            needed = frozenset(m for cause, own in self._needs.items() if cause <= chosen for m in own if m in among)
            if needed - chosen:
                chosen |= needed
                continue
            if self._try(chosen) is not None or self.gave_up:
                return chosen
            named = frozenset(self._in_conflict(chosen)) & frozenset(among)
            if not (named & chosen and named - chosen):
                return chosen
            self._needs[named & chosen] = self._needs.get(named & chosen, frozenset()) | (named - chosen)

    def _in_conflict(self, chosen: Mix) -> list[Move]:
        if probe := self.probe(chosen):
            words = [] if probe.contents else re.findall(r"(?<![\w/.-])\w[\w-]*", probe.output.lower())
        else:
            words = [PYTHON, *lacking_wheels(self.good, self.bad, flatten(chosen), self.index)]
        return [move for move in self.moves if any(change.package in words for change in move)]

    def _measure(self, *mixes: tuple[Mix, Depth]) -> dict[Mix, Probe]:
        jobs = {
            chosen: self._job(chosen, depth)
            for chosen, depth in mixes
            if not lacking_wheels(self.good, self.bad, flatten(chosen), self.index)
        }
        probes = dict(zip(jobs, self.pool.measure_all(list(jobs.values())), strict=True))
        self.checks |= {job: Check(job.label, probes[chosen]) for chosen, job in jobs.items()}
        return probes

    def _job(self, chosen: Mix, depth: Depth) -> Job:
        label = self._label(chosen) + (", long run" if depth == "full" else "")
        # With every move made it is the bad side, whose environment and long run exist already.
        is_whole = chosen and len(chosen) == len(self.moves)
        job = self.bad.job if is_whole else mix(self.good, self.bad, flatten(chosen))
        return replace(job, depth=depth, label=label)

    def _label(self, chosen: Collection[Move]) -> str:
        others = [move for move in self.moves if move not in chosen]
        side, made = ("clean", chosen) if len(chosen) <= len(others) else ("leaking", others)
        words = sorted(f"{c.package} {(c.bad if side == 'clean' else c.good) or 'removed'}" for c in flatten(made))
        # Progress shows a label and its verdict on one line.
        named = " and ".join(words) if len(words) <= _MOST_NAMED else f"{len(words)} changes"
        return f"{side} side with {named}" if words else f"{side} side again"
