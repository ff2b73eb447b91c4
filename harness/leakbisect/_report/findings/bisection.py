"""The tree for a bisection, of a package's releases or of the user's own commits, for a leak or for a higher peak."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from ..._model.change import PYTHON, changes
from ..._model.findings import (
    WORK_TREE,
    Bisection,
    CommitSearch,
    Edge,
    ReleaseRow,
    ReleaseStatus,
    Window,
)
from ..._model.meters import MEMORY
from ..._model.probe import Probe
from ..._model.sentences.searches import listed
from ..._privacy import shell_line
from .. import headlines, outputs, phrases
from ..blocks import (
    Block,
    Cell,
    Column,
    Command,
    Details,
    Figure,
    Heading,
    Headline,
    Span,
    Table,
    bold,
    bullets,
    detail,
    for_page,
    line,
    table,
)
from ..charts import releases as charts
from ..conclusions import avoidance, commit_advice, where_to_move
from ..headlines import headline, notes_of, version_changes, versions_with
from ..next_commands import explain_command
from . import probes

_MOST_ROWS, _MOST_PANELS = 16, 12
_MOST_SUSPECTS_NAMED, _MOST_OWN_NAMED = 8, 12


def blocks(bisection: Bisection) -> Iterator[Block]:
    measured, undecided = bisection.by_version, _undecided(bisection)
    yield Heading(3, title(bisection))
    yield Headline(bisection.about.name, headline(bisection))
    yield from _figures(bisection)
    yield replace(summary_table(bisection), only="terminal")
    yield replace(_table(bisection, (row for row in bisection.releases if row.probe)), only="page")
    # Beside a window, what happened to releases far from it is detail.
    suspects = {version for window in bisection.windows for version in window.suspects}
    near = [pair for pair in undecided if pair[0] in suspects or not bisection.windows]
    yield from probes.reasons(near, with_output=bisection.answer == "could not tell")
    yield from map(detail, probes.reasons(pair for pair in undecided if pair not in near))
    coverage = _coverage(bisection, with_flags=True) if bisection.windows and not bisection.of_commits else None
    yield bullets(detail(line(text), when=text == coverage) for text in explanations(bisection))
    if bisection.as_expected is False and bisection.expected:
        yield probes.surprise(f"envs.yaml says {headlines.as_worded_in(bisection, bisection.expected)}")
    if requirement := avoidance(bisection):
        yield line(bold(f"Avoid it with: {requirement}"))
    yield from _upgrade(bisection)
    yield from _own_commit_steps(bisection) if bisection.of_commits else _release_steps(bisection)

    rest = [_unmeasured(bisection), *probes.reasons(measured.items()), probes.notes(measured.values())]
    if for_page(rest):
        yield Details("What was not measured, and notes on the runs", rest)
    yield from _commit_details(bisection) if bisection.of_commits else edge_details(bisection)
    yield from probes.packages(edge_probes(bisection))
    yield from probes.failures(measured)
    yield probes.provenance(bisection.command, measured.values())


def _upgrade(bisection: Bisection) -> Iterator[Block]:
    """The release to move to, unless the user's own is later and was seen to be clean."""
    versions, target, own = [row.version for row in bisection.releases], bisection.upgrade_to, bisection.installed
    if not target:
        if bisection.is_of_releases and avoidance(bisection):
            yield line(where_to_move(bisection))
            # Only a case's search goes past its range for a release to advise.
            if "<" in bisection.range and not (bisection.about.is_case or bisection.go_back_to):
                yield line("That holds for this range only. Drop its upper bound to try later releases.")
        return
    is_past_it = own and versions.index(own) >= versions.index(target)
    if own and is_past_it and (probe := bisection.by_version.get(own)) and probe.is_clean:
        yield line(f"The release that you have, {own}, does not have it.")
        return
    is_the_fix = any(window.first_fixed == target for window in bisection.windows)
    why = "" if is_the_fix else " (earlier ones are yanked, did not run clean, or have another known leak)"
    yield line(bold(f"Upgrade to: {bisection.package} {target}"), why)


def title(bisection: Bisection) -> str:
    package, searched = bisection.package, bisection.range
    what = f"Commits of {package}, {searched}" if bisection.of_commits else f"Bisection of {package}{searched}"
    return what + ", by peak memory" * bool(bisection.threshold)


def _undecided(bisection: Bisection) -> list[tuple[str, Probe]]:
    return [(version, probe) for version, probe in bisection.by_version.items() if probe.is_undecided]


def _searches(bisection: Bisection) -> list[CommitSearch]:
    return [search for window in bisection.windows for search in window.commits]


def _abridged(names: Sequence[str], most: int, separator: str) -> str:
    return separator.join([*names[:most], *[f"and {len(names) - most} more"] * (len(names) > most)])


# Tables and figures


def _table(bisection: Bisection, rows: Iterable[ReleaseRow]) -> Table:
    def cells(row: ReleaseRow) -> list[Cell]:
        contents = row.probe.contents if row.probe and bisection.package != PYTHON else None
        return [
            row.version + " (yanked)" * row.yanked + " (yours)" * (row.version == bisection.installed),
            *(probes.cells(row.probe) if row.probe else [row.status, *[""] * (len(probes.columns()) - 1)]),
            contents.python if contents else "",
            Span(str(row.released or ""), "word"),
        ]

    name, date = ("commit", "date") if bisection.of_commits else (bisection.package, "released")
    return table([name, *probes.columns(), Column("Python", "page"), Column(date, "page")], map(cells, rows))


def _unmeasured(bisection: Bisection) -> Block:
    by_status: dict[str, list[str]] = {}
    for row in bisection.releases:
        if not row.probe:
            by_status.setdefault(row.status, []).append(row.version + " (yanked)" * row.yanked)
    return bullets(f"{status}: {', '.join(versions)}" for status, versions in by_status.items())


def _edge_versions(bisection: Bisection) -> set[str]:
    return {version for ends in bisection.ends for version in ends if version}


def summary_table(bisection: Bisection) -> Table:
    """A table of only those releases that the headline rests on."""
    shown = _edge_versions(bisection)
    if shown:
        shown |= set(filter(None, (bisection.installed, bisection.upgrade_to)))
    for window in bisection.windows:
        shown |= {*window.suspects, *(version for shift in window.shifts for version in (shift.before, shift.after))}
    if not shown:
        versions = list(bisection.by_version)
        shown = {*versions[: _MOST_ROWS // 2], *versions[-_MOST_ROWS // 2 :]}
    return _table(bisection, (row for row in bisection.releases if row.probe and row.version in shown))


def edge_probes(bisection: Bisection) -> dict[str, Probe]:
    """The probes on both sides of each edge or, where there is no edge, at the ends of the range."""
    measured = bisection.by_version
    tested = [version for version, probe in measured.items() if probe.kind != "untestable"]
    shown = _edge_versions(bisection) or {*tested[:1], *tested[-1:]}
    versions = [version for version in measured if version in shown][:_MOST_PANELS]
    prefix = "" if bisection.of_commits else f"{bisection.package} "
    return {prefix + version: measured[version] for version in versions}


def _figures(bisection: Bisection) -> Iterator[Figure]:
    package, path = bisection.package, functools.partial(outputs.plot, bisection.about, bisection.package)
    if not bisection.threshold:
        yield from probes.growth_figure(path("commits" if bisection.of_commits else "edges"), edge_probes(bisection))
    if bisection.of_commits or len(bisection.releases) < 2:
        return
    if bisection.threshold:
        shaded = " The shaded releases need more than one before them." * bool(bisection.windows)
        description = f"Peak memory of each release of {package}.{shaded}"
        yield Figure(path("peaks"), description, functools.partial(charts.draw_peaks, bisection, description))
        return
    shaded = " The shaded releases leak." * bool(bisection.windows)
    description = f"Growth rate of each release of {package}, on a logarithmic axis.{shaded}"
    for resource in dict.fromkeys(window.resource for window in bisection.windows) or [MEMORY]:
        draw = functools.partial(charts.draw_rates, bisection, resource, description)
        yield Figure(path(resource, "rates"), description, draw)


def _edge_tables(bisection: Bisection, edge: Edge, good: str, bad: str) -> list[Block]:
    changed = probes.difference_table(edge.differences, edge.culprits, good, bad, bool(bisection.threshold))
    return [changed, probes.check_table(edge.checks)]


def edge_details(bisection: Bisection) -> Iterator[Details]:
    for window in bisection.windows:
        for edge in window.edges:
            tables = _edge_tables(bisection, edge, f"with {edge.clean}", f"with {edge.bad}")
            yield Details(f"{edge.clean} against {edge.bad}: what differs, and the runs that check it", tables)
        for search in window.commits:
            if search.checks:
                summary = f"Commits measured, of {search.count} between {search.older} and {search.newer}"
                yield Details(summary, [probes.check_table(search.checks)])


def _commit_details(bisection: Bisection) -> Iterator[Details]:
    for search in _searches(bisection):
        yield Details(f"Every changed file ({len(search.files)})", [bullets(search.files)])
        yield Details("Every run of a commit", [probes.check_table(search.checks)])
    for edge in (edge for window in bisection.windows for edge in window.edges if edge.differences):
        tables = _edge_tables(bisection, edge, "before", "after")
        yield Details("The packages that changed, and the runs that check them", tables)


# The sentences below the table


def explanations(bisection: Bisection, with_flags: bool = True) -> Iterator[str]:
    """The sentences that support the headline. A report for upstream leaves out our flags."""
    if bisection.of_commits:
        yield from _commit_sentences(bisection)
    else:
        yield from dict.fromkeys(_peak_sentences(bisection)) if bisection.threshold else _leak_sentences(bisection)
        yield _coverage(bisection, with_flags)


def _leak_sentences(bisection: Bisection) -> Iterator[str]:
    yield from dict.fromkeys(_confirmations(bisection))
    for window in bisection.windows:
        yield from _window_sentences(bisection, window)
    if bisection.windows:
        yield from _newest_release_caveat(bisection)
    elif not versions_with(bisection, "leak"):
        yield from _run_lengths(bisection)
    if bisection.answer == "no leak":
        yield probes.PEAK_INSTEAD
    for plateau in bisection.plateaus:
        until = f"to {plateau.last}" if plateau.last != plateau.first else "only"
        ceiling = phrases.growth(bisection.by_version[plateau.first])
        yield f"In {plateau.first} {until}, memory grows but is bounded: {ceiling}."
    if bisection.answer == "leaks alike":
        culprit = "a package" if bisection.package == PYTHON else "the interpreter (`bisect python`), a dependency"
        yield f"Look to {culprit}, the script itself, or older releases."
        leaks = (probe for probe in bisection.by_version.values() if probe.kind == "leak")
        yield phrases.buffer_caveat(max(leaks, key=lambda verdict: verdict.length))
    yield from notes_of(bisection)


def _peak_sentences(bisection: Bisection) -> Iterator[str]:
    assert bisection.threshold
    measured = bisection.by_version
    yield from _confirmations(bisection)
    for window in bisection.windows:
        for shift in window.shifts:
            before, after = (phrases.peak(measured[version]) for version in (shift.before, shift.after))
            yield f"Part of the rise is taken back by {shift.after}, from {before} to {after}."
        if window.suspects:
            yield f"Suspects, next to an edge but untestable or stopped too soon: {listed(window.suspects)}."
        if window.last_clean:
            yield from probes.peak_may_be_a_leak(
                window.first_bad, measured[window.last_clean], measured[window.first_bad]
            )
    yield from notes_of(bisection)
    if any(probe.has_peak for probe in measured.values()):
        yield from probes.peak_method(bisection.threshold, measured.values())


def _commit_sentences(bisection: Bisection) -> Iterator[str]:
    if bisection.answer == "no leak":
        yield from (*_run_lengths(bisection), probes.PEAK_INSTEAD)
    for window in bisection.windows:
        yield from _blamed_commit_sentences(bisection, window)
    if bisection.threshold:
        yield from probes.peak_method(bisection.threshold, bisection.by_version.values())
    # With no window, the first note is the headline.
    yield from notes_of(bisection)[0 if bisection.windows else 1 :]
    for window in bisection.windows:
        with_its_start = window.commits[0].count + 1
        yield f"Measured {len(bisection.by_version)} commits. The range {bisection.range} has {with_its_start}."


def _blamed_commit_sentences(bisection: Bisection, window: Window) -> Iterator[str]:
    search, edge = window.commits[0], window.edges[0]
    effect = "has the higher peak than" if bisection.threshold else "leaks, unlike"
    yield f"Changed files: {_abridged(search.files, _MOST_OWN_NAMED, ', ') or 'none'}."
    if search.suspects:
        suspects = _abridged(list(map(headlines.commit_or_work_tree, search.suspects)), _MOST_OWN_NAMED, "; ")
        yield f"Those before the last do not build or run, or could not be judged: {suspects}."
    python = f" (Python {edge.python})" if edge.python else ""
    newer = f"the {WORK_TREE}" if edge.bad == WORK_TREE else edge.bad
    yield f"Confirmed: {newer} {effect} {edge.clean}, {edge.agreeing} runs of {edge.runs}{python}."
    if edge.differences:
        blamed, count = headlines.blamed_dependencies(bisection), len(edge.differences)
        which = f"Of {count} that changed, the culprit is {changes(blamed)}." if blamed and count > 1 else ""
        which = which if blamed else f"No one change could be blamed among {changes(edge.differences)}."
        yield f"Its own code is clean among the packages that it had before. {which}".strip()


def _confirmation(bisection: Bisection, edge: Edge, is_named: bool) -> str:
    package, leak = bisection.package, "rise" if bisection.threshold else "leak"
    runs = f"{edge.agreeing} runs of {edge.runs}" + (f" (Python {edge.python})" if edge.python else "")
    others = [change for change in edge.culprits if change.name != package]
    claim = f" that {edge.newer} {'brought' if edge.role == 'introduced' else 'ended'} the {leak}"
    if not edge.checks:
        return f"Not confirmed{claim}: the search was interrupted before the runs were repeated."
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
            f"{version_changes(edge.culprits, edge.role)} does. Bisect that next."
        )
    confirmed = "Confirmed" + claim * is_named
    if others and edge.cures == edge.culprits:
        needed = " and ".join(f"{change.name} {change.bad or 'absent'}" for change in edge.culprits)
        return f"{confirmed}: it needs {needed} together, {runs}."
    if others:
        return f"{confirmed}: {runs}, changing only {package} and with it {version_changes(others, edge.role)}."
    if len(edge.differences) > 1:
        return (
            f"{confirmed}: {runs}, and with the other packages held still, changing only {package} carries the {leak}."
        )
    return f"{confirmed}: changing only {package} adds and removes the {leak}, {runs}."


def _cures(edge: Edge) -> str:
    if len(edge.cures) == 1:
        return f"Changing {version_changes(edge.cures, 'fixed')} alone cures it."
    which = "Either" if len(edge.cures) == 2 else "Any"
    return f"{which} change alone cures it: {version_changes(edge.cures, 'fixed', ', or ')}."


def _confirmations(bisection: Bisection) -> Iterator[str]:
    """Whether each edge was confirmed. Where they fared differently, each sentence names its edge."""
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


def _window_sentences(bisection: Bisection, window: Window) -> Iterator[str]:
    measured = bisection.by_version
    unit = next(iter(measured.values())).unit
    for shift in window.shifts:
        assert shift.rate_before and shift.rate_after
        before, after = (window.resource.format_rate(r, unit) for r in (shift.rate_before, shift.rate_after))
        factor = max(shift.rate_before / shift.rate_after, shift.rate_after / shift.rate_before)
        trend = "falls" if shift.rate_after < shift.rate_before else "rises"
        partial = " (a partial fix)" if trend == "falls" else ""
        yield f"The rate {trend} {factor:,.0f}-fold at {shift.after}{partial}, from {before} to {after}."
    if window.suspects:
        suspects = listed(window.suspects)
        yield f"Suspects, next to an edge but not seen to be clean: {suspects}."
    outside = {version: measured[version] for version in (window.last_clean, window.first_fixed) if version}
    if leaking := {version: probe for version, probe in outside.items() if probe.kind == "leak"}:
        rates = ", ".join(f"{phrases.growth(probe)} in {version}" for version, probe in leaking.items())
        is_scan = any(probe.depth == "scan" for probe in leaking.values())
        doubt = ", or a buffer that their short runs did not fill" * is_scan
        yield f"Releases outside the window have a smaller leak of their own ({rates}){doubt}."


def _run_lengths(bisection: Bisection) -> Iterator[str]:
    """How long the clean runs of a program were, since a leak may show only later."""
    clean = {v: probe for v, probe in bisection.by_version.items() if probe.is_clean and probe.limits.is_program}
    full = {version: probe for version, probe in clean.items() if probe.is_full_length}
    scanned = {version: probe for version, probe in clean.items() if version not in full}
    if full:
        length = phrases.run_length(min(full.values(), key=lambda verdict: verdict.length))
        coarsest = max(full.values(), key=lambda verdict: verdict.detection_limit or 0)
        limit = MEMORY.format_rate(coarsest.detection_limit or 0, coarsest.unit)
        yield f"Run at full length, for {length} or more, and with no leak above {limit}: {listed(list(full))}."
    if scanned:
        length = phrases.run_length(min(scanned.values(), key=lambda verdict: verdict.length))
        yield (
            f"Only scanned, for as little as {length}: {listed(list(scanned))}. A leak that shows later, and in "
            "those alone, would be missed; name a suspect with --bad to run it at full length."
        )


def _newest_release_caveat(bisection: Bisection) -> Iterator[str]:
    row = next(row for row in reversed(bisection.releases) if row.status != "not installable")
    if bisection.windows[-1].first_fixed and (not row.probe or row.probe.is_undecided):
        outcome = row.probe.kind if row.probe else "not measured"
        yield f"The newest release in the range, {row.version}, was {outcome}, so the leak may be back there."


def _stretches(bisection: Bisection, status: ReleaseStatus) -> list[str]:
    groups = (list(rows) for key, rows in groupby(bisection.releases, lambda row: row.status) if key == status)
    return [phrases.from_to(rows[0].version, rows[-1].version) for rows in groups]


def _coverage(bisection: Bisection, with_flags: bool) -> str:
    """How many releases were measured, inferred, untestable or not installable."""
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
    if untestable := versions_with(bisection, "untestable"):
        text += f" Untestable: {listed(untestable)}."
    if skipped:
        versions = [row.version for row in bisection.releases if row.status == "not installable"]
        text += f" Nothing to install for this Python: {listed(versions)}."
    return text


# What to do next


def _own_commit_steps(bisection: Bisection) -> Iterator[Block]:
    # The terminal prints the explanation as a finding of its own.
    yield bullets((search.explanation for search in _searches(bisection) if search.explanation), only="page")
    if bisection.windows:
        yield line(commit_advice(bisection))


def _release_steps(bisection: Bisection) -> Iterator[Block]:
    if command := explain_command(bisection):
        yield Command("See what accumulates with:", shell_line(command))
    for search in _searches(bisection):
        if not (search.commit or search.suspects):
            yield from probes.output_tail(search.checks[-1:])
        yield bullets([Span(commit_result(bisection, search), is_bold=bool(search.commit))])


def commit_result(bisection: Bisection, search: CommitSearch) -> str:
    """What --repo found between the two releases of an edge."""
    role = "First bad commit" if search.role == "introduced" else "Fixing commit"
    between = f"between {search.older} and {search.newer}"
    if search.commit:
        return f"{role}: {headlines.commit_title(search.commit)}, of {search.count} {between}."
    suspects = _abridged(list(map(headlines.commit_title, search.suspects)), _MOST_SUSPECTS_NAMED, "; ")
    why = headlines.why_no_commit(search, bisection)
    return f"{role} {between} not found: {why}" + f" Suspects: {suspects}." * bool(suspects)
