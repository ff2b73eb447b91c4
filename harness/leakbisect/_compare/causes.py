"""Every set of differences that makes the good side of a diff leak, with remarks on each, or why none was found."""

from collections.abc import Iterator

from .._model.findings import Change, DiffAnswer
from .._model.meters import resources
from .._model.probe import Probe
from .._model.remark import Remark, remark
from .._search.outcomes import carries
from .blame import Blame, flatten
from .sides import Move


def other_files(good: Probe, bad: Probe) -> Iterator[Remark]:
    assert good.contents and bad.contents
    known = {(p.name, p.version): p.hash or "" for p in good.contents.packages}
    names = [
        p.name
        for p in bad.contents.packages
        if p.hash and (old := known.get((p.name, p.version))) and old != p.hash and old[:6] == p.hash[:6]
    ]
    if names and good.contents.minor == bad.contents.minor:
        yield remark("other files", packages=names)


def _why_none(blame: Blame) -> Remark:
    if not blame.moves:
        return remark("no differences")
    for side, chosen, expected in (("good", frozenset(), False), ("bad", frozenset(blame.moves), True)):
        probe = blame.probe(chosen)
        if probe and blame.leaks(chosen) is not expected:
            return remark("copy differs", probe.verdict.reason, side=side, verdict=probe.verdict.kind)
    return remark("culprits not confirmed")


def _remarks_on(cause: list[Move], blame: Blame) -> Iterator[Remark]:
    whole = frozenset(cause)
    if along := blame.brought_along(whole):
        yield remark("brought along", packages=[change.package for change in along])
    if blame.gave_up:
        yield remark("too many mixes")
    elif len(cause) > 1:
        probes = [blame.probe(whole - {move}) for move in cause]
        outcomes = [blame.leaks(whole - {move}) for move in cause]
        if any(p and p.verdict.kind != "untestable" and o is None for p, o in zip(probes, outcomes, strict=True)):
            yield remark("smaller sets undecided")
        elif all(outcome is False for outcome in outcomes):
            yield remark("only in combination")
        else:
            yield remark("move together")


def find_causes(blame: Blame) -> tuple[list[list[Change]], list[Remark]]:
    """Each set that leaks on its own. Undoing the first need not mend the bad side, so the rest is tried too."""
    causes: list[list[Change]] = []
    notes: list[Remark] = []
    rest = blame.moves
    while rest and (cause := blame.smallest(rest)):
        causes.append(flatten(cause))
        notes += _remarks_on(cause, blame)
        rest = [move for move in rest if move not in cause]
        remains = blame.leaks(frozenset(rest)) and blame.leaks(frozenset(rest), "full")
        if not remains:
            if len(causes) > 1:
                listed = [[[c.package, c.good, c.bad, c.kind] for c in changes] for changes in causes]
                notes.append(remark("several causes", causes=listed))
            return causes, [*notes, remark("culprits confirmed", undoing_mends=remains is False)]
    if causes:
        return causes, [*notes, remark("another cause")]
    return [], blame.disagreements() or [_why_none(blame), *other_files(blame.good.probe, blame.bad.probe)]


def without_contrast(good: Probe, bad: Probe) -> DiffAnswer:
    """For two sides of which the bad one does not leak clearly faster."""
    kinds = {good.verdict.kind, bad.verdict.kind}
    if any(carries(good.verdict, bad.verdict, resource) for resource in resources()):
        return "reversed"
    return "leaks alike" if kinds == {"leak"} else "no leak" if kinds <= {"flat", "bounded"} else "could not tell"
