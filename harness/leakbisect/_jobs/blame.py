"""Which of the differences between a clean and a leaking environment carry the leak."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from packaging.requirements import Requirement

from .._environments.recipe import Contents
from .._evidence.findings import Change, Check
from .._evidence.probe import Probe
from .._releases.index import Index
from .._search.minimise import minimise
from .._search.outcomes import carries
from .._verdict.verdict import Resource
from .candidates import PYTHON, is_installable
from .lab import Job
from .pool import Pool


@dataclass(frozen=True)
class Side:
    job: Job
    probe: Probe

    @property
    def contents(self) -> Contents:
        assert self.probe.contents
        return self.probe.contents

    @property
    def versions(self) -> dict[str, str]:
        packages = {name: version for name, version in self.contents.versions.items() if name != "pip"}
        return {PYTHON: self.contents.python, **packages}


def differences(good: Side, bad: Side) -> list[Change]:
    old, new = good.versions, bad.versions
    return [
        Change(name, old.get(name), new.get(name)) for name in sorted({*old, *new}) if old.get(name) != new.get(name)
    ]


@dataclass
class Blame:
    """Measures mixes of two environments, and keeps each as a check."""

    good: Side
    bad: Side
    resource: Resource
    pool: Pool
    index: Index
    checks: dict[frozenset[Change], Check] = field(default_factory=dict)

    def culprits(self, suspect: str | None = None) -> list[Change]:
        """The suspect, if changing it alone adds and removes the leak; else the smallest set that adds it."""
        changes = differences(self.good, self.bad)
        alone = frozenset(change for change in changes if change.package == suspect)
        if alone and len(changes) > 1:
            rest = frozenset(changes) - alone
            self.pool.measure_all([job for mix in (alone, rest) if (job := self._job(mix))])
            added, kept = self.leaks(alone), self.leaks(rest)
            if added or (added is None and kept is False and self._moved_alone(rest)):
                return list(alone)
        return minimise(sorted(changes, key=lambda change: change not in alone), self.leaks)

    def leaks(self, changes: frozenset[Change]) -> bool | None:
        """Whether the good side leaks with these changes made; None when that cannot be told."""
        job = self._job(changes)
        if job is None:
            return None
        [probe] = self.pool.measure_all([job])
        self.checks[changes] = Check(job.label, probe)
        if carries(probe.verdict, self.good.probe.verdict, self.resource):
            return True
        return False if carries(self.bad.probe.verdict, probe.verdict, self.resource) else None

    def _moved_alone(self, rest: frozenset[Change]) -> bool:
        """Whether the mix is really the bad side with one package changed, and none pulled in with it."""
        mixed = Side(self.bad.job, self.checks[rest].probe)
        return len([change for change in differences(mixed, self.bad) if change.good and change.bad]) == 1

    def _job(self, changes: Collection[Change]) -> Job | None:
        chosen = {**self.good.versions, **{change.package: change.bad for change in changes}}
        versions = {name: version for name, version in chosen.items() if version}
        base = self.bad if versions.pop(PYTHON) == self.bad.contents.python else self.good
        recipe = base.job.recipe
        strangers = {name: version for name, version in versions.items() if base.versions.get(name) != version}
        sides = (self.good, self.bad)
        if self.good.contents.minor != self.bad.contents.minor and not all(
            is_installable(self.index, *pin, base.contents.minor, recipe.from_source) for pin in strangers.items()
        ):
            return None
        spare = {name: v for side in sides for name, v in side.versions.items() if name not in (*versions, PYTHON)}
        dates = [side.contents.as_of for side in sides]
        pips = [side.contents.installer.split()[1] for side in sides if side.contents.installer.startswith("pip")]
        recipe = replace(
            recipe,
            requirements=(
                *(f"{n}=={v}" for n, v in versions.items()),
                *(r for r in recipe.requirements if Requirement(r).url),
            ),
            constraints=tuple(f"{name}=={version}" for name, version in spare.items()),
            flexible=(),
            as_of=max(filter(None, dates)) if all(dates) else None,
            pip=pips[-1] if pips else None,
        )
        return replace(base.job, recipe=recipe, depth="scan", repeat=0, label=self._label(changes))

    def _label(self, changes: Collection[Change]) -> str:
        others = [change for change in differences(self.good, self.bad) if change not in changes]
        side, made = ("clean", list(changes)) if len(changes) <= len(others) else ("leaking", others)
        words = sorted(f"{c.package} {(c.bad if side == 'clean' else c.good) or 'removed'}" for c in made)
        more = f" and {len(words) - 3} more" if len(words) > 3 else ""
        return f"{side} side with {', '.join(words[:3])}{more}"
