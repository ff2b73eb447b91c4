"""The words for bisections, shared by the terminal and the pages. All plain text."""

from collections.abc import Iterator, Sized
from itertools import groupby

from .._model.contents import PYTHON
from .._model.findings import Bisection, ReleaseStatus, is_full_length
from .._model.meters import MEMORY
from .._model.verdict import Kind
from . import history_phrases, peak_phrases, phrases, rise_phrases, window_phrases
from .wording import sentences
from .wording.changes import listed

_MOST_RELEASES = 16


def _with_verdict(bisection: Bisection, *kinds: Kind) -> list[str]:
    return [version for version, probe in bisection.probes.items() if probe.verdict.kind in kinds]


def _count(versions: Sized) -> str:
    return f"{len(versions)} release{'s' * (len(versions) != 1)}"


def _why_undecided(bisection: Bisection) -> str:
    package, versions, newest = bisection.package, list(bisection.probes), bisection.releases[-1].version
    leaking, failed = _with_verdict(bisection, "leak"), _with_verdict(bisection, "untestable")
    clean = _with_verdict(bisection, "flat", "bounded")
    if failed == versions:
        return f"no release of {package} could be tested."
    if [*failed, *leaking] == versions and len(leaking) > 1:
        return f"{package} leaks from {leaking[0]} on, and the releases before it were untestable."
    leaks = f"{package} {leaking[0]} leaks" if len(leaking) == 1 else f"{listed(leaking)} of {package} leak"
    if len(leaking) + len(failed) == len(versions):
        return f"{leaks}; the other{'s are' if len(failed) > 1 else ' is'} untestable."
    if len(clean) + len(failed) == len(versions):
        older = [version for version in failed if version != newest]
        missing = [listed(older)] * bool(older) + [f"the newest, {newest},"] * (newest not in clean)
        return f"no leak showed in {_count(clean)} of {package}, but {' and '.join(missing)} did not run."
    if leaking:
        return f"{leaks}, but no other run was long and sharp enough to stand against that. Try a longer --budget."
    return f"no leak stands out, but these were inconclusive: {listed(_with_verdict(bisection, 'inconclusive'))}."


def headline(bisection: Bisection) -> str:
    if bisection.of_commits:
        return history_phrases.headline(bisection)
    if bisection.threshold:
        return rise_phrases.headline(bisection)
    if bisection.answer == "windows":
        return " ".join(window_phrases.headline(bisection, window) for window in bisection.windows)
    if bisection.answer == "could not tell":
        return f"could not tell: {_why_undecided(bisection)}"
    package, tested = bisection.package, _with_verdict(bisection, "leak", "flat", "bounded")
    releases = f"{_count(tested)} of {package}"
    if bisection.answer == "no leak":
        untested = len(bisection.releases) - len(tested)
        return f"no leak found in {releases}" + f"; {untested} more went untested" * bool(untested) + "."
    if len(tested) == 1:
        return f"the one release of {package} that was tested leaks; widen the range to find where that began."
    if bisection.releases[0].status != "measured":
        return f"all {releases} that could be installed leak alike; an older one may have introduced it."
    return f"all {releases} leak alike, so no release in this range introduced it."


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


def _lengths(bisection: Bisection) -> Iterator[str]:
    """What the absence of a leak in a program rests on."""
    clean = {v: probe for v, probe in bisection.probes.items() if probe.verdict.is_clean and probe.limits.is_program}
    full = {version: probe.verdict for version, probe in clean.items() if is_full_length(probe)}
    scanned = {version: probe.verdict for version, probe in clean.items() if version not in full}
    if full:
        length = phrases.horizon(min(full.values(), key=lambda verdict: verdict.horizon))
        coarsest = max(full.values(), key=lambda verdict: verdict.detection_limit or 0)
        limit = MEMORY.format_rate(coarsest.detection_limit or 0, coarsest.unit)
        yield f"Run at full length, for {length} or more, and with no leak above {limit}: {listed(list(full))}."
    if scanned:
        length = phrases.horizon(min(scanned.values(), key=lambda verdict: verdict.horizon))
        yield (
            f"Only scanned, for as little as {length}: {listed(list(scanned))}. A leak that shows later, and in "
            "those alone, would be missed; name a suspect with --bad to run it at full length."
        )


def _newest(bisection: Bisection) -> Iterator[str]:
    row = next(row for row in reversed(bisection.releases) if row.status != "not installable")
    if bisection.windows[-1].first_fixed and (not row.probe or row.probe.verdict.is_undecided):
        outcome = row.probe.verdict.kind if row.probe else "not measured"
        yield f"The newest release in the range, {row.version}, was {outcome}, so the leak may be back there."


def explanations(bisection: Bisection, with_flags: bool = True) -> Iterator[str]:
    """What a reader needs beside the headline and the table, a sentence or two at a time.

    A maintainer who gets a report has no use for our flags.
    """
    if bisection.of_commits:
        yield from _lengths(bisection) if bisection.answer == "no leak" else ()
        yield from history_phrases.explanations(bisection)
        return
    if bisection.threshold:
        yield from (*dict.fromkeys(rise_phrases.explanations(bisection)), coverage(bisection, with_flags))
        return
    package, probes = bisection.package, bisection.probes
    yield from dict.fromkeys(window_phrases.confirmations(bisection))
    for window in bisection.windows:
        yield from window_phrases.details(bisection, window)
    if bisection.windows:
        yield from _newest(bisection)
    elif not _with_verdict(bisection, "leak"):
        yield from _lengths(bisection)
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
    yield coverage(bisection, with_flags)


def _stretches(bisection: Bisection, status: ReleaseStatus) -> list[str]:
    groups = (list(rows) for key, rows in groupby(bisection.releases, lambda row: row.status) if key == status)
    return [" to ".join(dict.fromkeys([rows[0].version, rows[-1].version])) for rows in groups]


def coverage(bisection: Bisection, with_flags: bool) -> str:
    statuses: list[str] = [row.status for row in bisection.releases]
    inside, inference = ("inferred rise", "need more too") if bisection.threshold else ("inferred leak", "leak")
    measured, skipped, inferred = map(statuses.count, ("measured", "not installable", inside))
    testable = len(statuses) - skipped
    text = f"Measured {measured} of {testable} releases" + (
        "; --all measures the rest." if measured < testable and with_flags else "."
    )
    if bisection.package == PYTHON and (untried := _stretches(bisection, "not measured")):
        text += f" Not tried: {', '.join(untried)}."
    if inferred:
        text += f" {inferred} inside a window {'is' if inferred == 1 else 'are'} inferred to {inference}."
    if untestable := [version for version, probe in bisection.probes.items() if probe.verdict.kind == "untestable"]:
        text += f" Untestable: {listed(untestable)}."
    if skipped:
        versions = [row.version for row in bisection.releases if row.status == "not installable"]
        text += f" Nothing to install for this Python: {listed(versions)}."
    return text


def surprise(bisection: Bisection) -> str | None:
    if bisection.as_expected is False and bisection.expected:
        return f"Not as expected: envs.yaml says {peak_phrases.words_in(bisection, bisection.expected)}."
    return None


def avoidance(bisection: Bisection) -> str | None:
    """None where another package is to blame, since a pin on this one would not help."""
    blamed = {package for window in bisection.windows for package in window.culprits}
    is_at_fault = not blamed or bisection.package in blamed
    return bisection.package + bisection.specifier if bisection.specifier and is_at_fault else None
