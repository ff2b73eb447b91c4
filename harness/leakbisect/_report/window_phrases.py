"""The words for a window and its edges. All plain text."""

from collections.abc import Iterable, Iterator

from .._model.findings import Bisection, Change, Edge, Role, Window
from .._model.meters import MEMORY
from . import phrases
from .wording.changes import listed


def _changes(changes: Iterable[Change], role: Role, joint: str = ", ") -> str:
    """In the order of time: a fix goes from the bad side to the good one."""
    pairs = ((c.package, (c.good, c.bad) if role == "introduced" else (c.bad, c.good)) for c in changes)
    return joint.join(f"{package} {old or 'absent'} to {new or 'absent'}" for package, (old, new) in pairs)


def other_cause(package: str, edge: Edge | None) -> str | None:
    if edge is None or package in (change.package for change in edge.culprits):
        return None
    return _changes(edge.culprits, edge.role)


def _opening(package: str, window: Window, is_exact: bool) -> str:
    leak = "leak" if window.resource == MEMORY else f"{window.resource.noun} leak"
    first, edge = window.first_bad, window.edge("introduced")
    if counted := window.intermittent:
        return f"{package} has an intermittent {leak} from {first}, in {counted.leaking} of {counted.runs} runs"
    if cause := other_cause(package, edge):
        return f"a {leak} shows from {package} {first}, but comes with the change of {cause}"
    if window.last_clean is None:
        judged = "tested" if is_exact else "that could be judged"
        return f"{package} {first}, the oldest release {judged}, already has a {leak}"
    if not (edge and edge.confirmed):
        return f"{package} {first} may have introduced a {leak} (not confirmed)"
    if not is_exact:
        return f"{package} has a {leak} in {first} and none in {window.last_clean}"
    return f"{package} {first} introduced a {leak}"


def _closing(package: str, window: Window, is_exact: bool) -> str:
    fixed, edge = window.first_fixed, window.edge("fixed")
    if fixed is None:
        return f"{window.last_bad}, the newest release {'tested' if is_exact else 'that could be judged'}, still has it"
    if cause := other_cause(package, edge):
        return f"it is gone in {fixed}, where the change of {cause} fixed it"
    if not (edge and edge.confirmed):
        return f"it did not show in {fixed} (not confirmed)"
    return f"{fixed} fixed it" if is_exact else f"it is gone in {fixed}"


def headline(bisection: Bisection, window: Window) -> str:
    versions = [row.version for row in bisection.releases]
    older = set(versions[: versions.index(window.first_bad)]) if window.suspects else set()
    opening = _opening(bisection.package, window, is_exact=older.isdisjoint(window.suspects))
    return f"{opening}; {_closing(bisection.package, window, is_exact=older.issuperset(window.suspects))}."


def _confirmation(bisection: Bisection, edge: Edge, is_named: bool) -> str:
    package, leak = bisection.package, "rise" if bisection.threshold else "leak"
    runs = f"{edge.agreeing} runs of {edge.runs}" + (f" (Python {edge.python})" if edge.python else "")
    others = [change for change in edge.culprits if change.package != package]
    claim = f" that {edge.newer} {'brought' if edge.role == 'introduced' else 'ended'} the {leak}"
    if edge.agreeing < edge.runs and bisection.threshold:
        return f"Not confirmed{claim}: {edge.bad} was above every run of {edge.clean} by the threshold in {runs}."
    if edge.agreeing < edge.runs:
        return f"Not confirmed{claim}: {edge.bad} leaked and {edge.clean} did not in {runs}. Try a longer --budget."
    if not edge.culprits:
        return (
            f"Not confirmed{claim}: {edge.older} and {edge.newer} also differ in other packages, and no mix of the "
            f"two showed which carries the {leak}. Pin the others with --with."
        )
    if not edge.confirmed:
        effect = "bring" if edge.role == "introduced" else "end"
        return (
            f"Changing {package} alone from {edge.older} to {edge.newer} does not {effect} the {leak}; changing "
            f"{_changes(edge.culprits, edge.role)} does. Bisect that next."
        )
    confirmed = "Confirmed" + claim * is_named
    if others and edge.cures == edge.culprits:
        needed = " and ".join(f"{change.package} {change.bad or 'absent'}" for change in edge.culprits)
        return f"{confirmed}: it needs {needed} together, {runs}."
    if others:
        return f"{confirmed}: {runs}, changing only {package} and with it {_changes(others, edge.role)}."
    if len(edge.differences) > 1:
        return (
            f"{confirmed}: {runs}, and with the other packages held still, changing only {package} carries the {leak}."
        )
    return f"{confirmed}: changing only {package} adds and removes the {leak}, {runs}."


def _cures(edge: Edge) -> str:
    if len(edge.cures) == 1:
        return f"Changing {_changes(edge.cures, 'fixed')} alone cures it."
    which = "Either" if len(edge.cures) == 2 else "Any"
    return f"{which} change alone cures it: {_changes(edge.cures, 'fixed', ', or ')}."


def confirmations(bisection: Bisection) -> Iterator[str]:
    """Where the edges fared differently, each sentence names its own."""
    edges = (edge for window in bisection.windows for edge in window.edges)
    is_mixed = len({_confirmation(bisection, edge, is_named=False) for edge in edges}) > 1
    for window in bisection.windows:
        if window.intermittent:
            yield "Not confirmed: runs of one release disagree, so the true edges may lie further out."
            continue
        for edge in window.edges:
            yield _confirmation(bisection, edge, is_mixed)
            if edge.cures:
                yield _cures(edge)


def details(bisection: Bisection, window: Window) -> Iterator[str]:
    probes = bisection.probes
    unit = next(iter(probes.values())).verdict.unit
    for shift in window.shifts:
        before, after = (window.resource.format_rate(r, unit) for r in (shift.rate_before, shift.rate_after))
        factor = max(shift.rate_before / shift.rate_after, shift.rate_after / shift.rate_before)
        trend = "falls" if shift.rate_after < shift.rate_before else "rises"
        partial = " (a partial fix)" if trend == "falls" else ""
        yield f"The rate {trend} {factor:,.0f}-fold at {shift.after}{partial}, from {before} to {after}."
    if window.suspects:
        suspects = listed(window.suspects)
        yield f"Suspects, next to an edge but untestable, undecided or measured too coarsely: {suspects}."
    outside = list(filter(None, (window.last_clean, window.first_fixed)))
    if leaking := [f"{phrases.growth(probes[r].verdict)} in {r}" for r in outside if probes[r].verdict.kind == "leak"]:
        is_scan = any(probes[r].verdict.kind == "leak" and probes[r].depth == "scan" for r in outside)
        doubt = ", or a buffer that their short runs did not fill" * is_scan
        yield f"Releases outside the window have a smaller leak of their own ({', '.join(leaking)}){doubt}."
