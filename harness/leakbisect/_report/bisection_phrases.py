"""The words for bisections, shared by the terminal and the pages. All plain text."""

from collections.abc import Iterator

from .._model.contents import PYTHON
from .._model.findings import Bisection, Change, Edge, Window
from .._model.meters import MEMORY
from . import phrases
from .wording import sentences

_MOST_RELEASES = 16


def _change(change: Change) -> str:
    return f"{change.package} {change.good or 'absent'} to {change.bad or 'absent'}"


def _window(package: str, window: Window) -> str:
    leak = "a leak" if window.resource == MEMORY else f"a {window.resource.noun} leak"
    first = window.first_bad
    judged = "that could be judged" if window.suspects else "tested"
    opening = window.edges[0] if window.edges else None
    if opening and opening.culprits and package not in (change.package for change in opening.culprits):
        cause = ", ".join(map(_change, opening.culprits))
        start = f"{leak} shows from {package} {first}, but comes with the change of {cause}"
    elif window.last_clean is None:
        start = f"{package} {first}, the oldest release {judged}, already has {leak}"
    elif not window.confirmed:
        start = f"{package} {first} may have introduced {leak} (not confirmed)"
    elif window.suspects:
        start = f"{package} has {leak} in {first} and none in {window.last_clean}"
    else:
        start = f"{package} {first} introduced {leak}"
    if window.first_fixed is None:
        return f"{start}; {window.last_bad}, the newest release {judged}, still has it."
    is_exact = window.confirmed and not window.suspects
    return f"{start}; {window.first_fixed} fixed it." if is_exact else f"{start}; it is gone in {window.first_fixed}."


def _only_leaks(bisection: Bisection) -> list[str]:
    """The releases that leak, where the oldest was untestable and no release did anything else."""
    kinds = {version: probe.verdict.kind for version, probe in bisection.probes.items()}
    is_so = bisection.complete and set(kinds.values()) == {"leak", "untestable"}
    return [v for v in kinds if kinds[v] == "leak"] if is_so and next(iter(kinds.values())) == "untestable" else []


def headline(bisection: Bisection) -> str:
    package, probes = bisection.package, bisection.probes
    if bisection.answer == "windows":
        return " ".join(_window(package, window) for window in bisection.windows)
    tested = sum(probe.verdict.kind != "untestable" for probe in probes.values())
    releases = f"{tested} release{'s' * (tested != 1)} of {package}"
    if bisection.answer == "leaks alike":
        if tested == 1:
            return f"the one release of {package} that was tested leaks; widen the range to find where that began."
        if bisection.releases[0].status != "measured":
            return f"all {releases} that could be installed leak alike; an older one may have introduced it."
        return f"all {releases} leak alike, so no release in this range introduced it."
    if bisection.answer == "no leak":
        return f"no leak found in {releases}."
    if not tested:
        return f"could not tell: no release of {package} could be tested."
    if leaking := _only_leaks(bisection):
        return f"could not tell: {package} leaks from {leaking[0]} on, and the releases before it were untestable."
    return "could not tell: no leak stands out, but some releases were inconclusive or measured too coarsely."


def sentence(bisection: Bisection) -> str:
    """The headline where nothing comes before it. A package keeps the spelling of its name."""
    text = headline(bisection)
    return text if text.startswith(f"{bisection.package} ") else text[0].upper() + text[1:]


def telling_versions(bisection: Bisection) -> set[str]:
    """The releases that the headline rests on."""
    windows = (*bisection.windows, *bisection.plateaus)
    if not windows:
        versions = list(bisection.probes)
        return {*versions[: _MOST_RELEASES // 2], *versions[-_MOST_RELEASES // 2 :]}
    edges = (v for w in windows for v in (w.last_clean, w.first_bad, w.last_bad, w.first_fixed, *w.suspects) if v)
    return {*edges, *(v for window in windows for shift in window.shifts for v in (shift.before, shift.after))}


def _confirmation(package: str, edge: Edge) -> str:
    runs = f"{edge.agreeing} runs of {edge.runs}" + (f" (Python {edge.python})" if edge.python else "")
    others = [change.package for change in edge.culprits if change.package != package]
    if edge.agreeing < edge.runs:
        return f"Not confirmed: {edge.bad} leaked and {edge.clean} did not in {runs}. Try a longer --budget."
    if not edge.culprits:
        return (
            f"Not confirmed: {edge.clean} and {edge.bad} also differ in other packages, and no mix of the two "
            "showed which carries the leak. Pin the others with --with."
        )
    if not edge.confirmed:
        return (
            f"Changing {package} alone between {edge.clean} and {edge.bad} does not carry the leak; changing "
            f"{', '.join(map(_change, edge.culprits))} does. Bisect that next."
        )
    if others:
        return f"Confirmed: changing only {package}, together with {', '.join(others)}, carries the leak, {runs}."
    if len(edge.differences) > 1:
        return f"Confirmed: {runs}, and with the other packages held still, changing only {package} carries the leak."
    return f"Confirmed: changing only {package} adds and removes the leak, {runs}."


def explanations(bisection: Bisection) -> Iterator[str]:
    """What a reader needs beside the headline and the table, a sentence or two at a time."""
    package, probes = bisection.package, bisection.probes
    unit = next(iter(probes.values())).verdict.unit
    yield from dict.fromkeys(_confirmation(package, edge) for window in bisection.windows for edge in window.edges)
    for window in bisection.windows:
        for shift in window.shifts:
            before, after = (window.resource.format_rate(r, unit) for r in (shift.rate_before, shift.rate_after))
            factor = max(shift.rate_before / shift.rate_after, shift.rate_after / shift.rate_before)
            trend = "falls" if shift.rate_after < shift.rate_before else "rises"
            partial = " (a partial fix)" if trend == "falls" else ""
            yield f"The rate {trend} {factor:,.0f}-fold at {shift.after}{partial}, from {before} to {after}."
        if window.suspects:
            suspects = ", ".join(window.suspects)
            yield f"Suspects, next to an edge but untestable, undecided or measured too coarsely: {suspects}."
        outside = list(filter(None, (window.last_clean, window.first_fixed)))
        if leaking := [
            f"{phrases.growth(probes[r].verdict)} in {r}" for r in outside if probes[r].verdict.kind == "leak"
        ]:
            is_scan = any(probes[r].verdict.kind == "leak" and probes[r].depth == "scan" for r in outside)
            doubt = ", or a buffer that their short runs did not fill" * is_scan
            yield f"Releases outside the window have a smaller leak of their own ({', '.join(leaking)}){doubt}."
    for plateau in bisection.plateaus:
        until = f"to {plateau.last_bad}" if plateau.last_bad != plateau.first_bad else "only"
        ceiling = phrases.growth(probes[plateau.first_bad].verdict)
        yield f"In {plateau.first_bad} {until}, memory grows but is bounded: {ceiling}."
    if bisection.answer == "leaks alike":
        culprit = "a package" if package == PYTHON else "the interpreter (`bisect python`), a dependency"
        yield f"Look to {culprit}, the script itself, or older releases."
        yield phrases.buffer_caveat(
            max((p.verdict for p in probes.values() if p.verdict.kind == "leak"), key=lambda v: v.horizon)
        )
    yield from sentences(bisection.notes)
    yield coverage(bisection)


def _listed(versions: list[str]) -> str:
    count = len(versions)
    return ", ".join(versions) if count <= 6 else f"{count} releases from {versions[0]} to {versions[-1]}"


def coverage(bisection: Bisection) -> str:
    statuses: list[str] = [row.status for row in bisection.releases]
    measured, skipped, inferred = map(statuses.count, ("measured", "not installable", "inferred leak"))
    testable = len(statuses) - skipped
    text = f"Measured {measured} of {testable} releases" + (
        "; --all measures the rest." if measured < testable else "."
    )
    if inferred:
        text += f" {inferred} inside a window {'is' if inferred == 1 else 'are'} inferred to leak."
    if untestable := [version for version, probe in bisection.probes.items() if probe.verdict.kind == "untestable"]:
        text += f" Untestable: {_listed(untestable)}."
    if skipped:
        versions = [row.version for row in bisection.releases if row.status == "not installable"]
        text += f" Nothing to install for this Python: {_listed(versions)}."
    return text


def avoidance(bisection: Bisection) -> str | None:
    """None where another package is to blame, since a pin on this one would not help."""
    blamed = {package for window in bisection.windows for package in window.culprits}
    is_at_fault = not blamed or bisection.package in blamed
    return bisection.package + bisection.specifier if bisection.specifier and is_at_fault else None
