"""A bisection as blocks."""

import functools
from collections.abc import Iterable, Iterator

from .._model.contents import PYTHON
from .._model.findings import Bisection, ReleaseRow
from .._model.meters import MEMORY
from .._model.probe import Probe
from . import bisection_phrases, diff_phrases, exhibits, paths
from .blocks import Block, Bullets, Details, Figure, Heading, Span, line, table
from .charts import peaks, rates
from .history_blocks import history_blocks

_MOST_PANELS = 12


def release_table(bisection: Bisection, rows: Iterable[ReleaseRow]) -> Block:
    blank = [""] * (len(exhibits.PROBE_HEADINGS) - 1)
    cells = (
        [
            row.version + " (yanked)" * row.yanked,
            *(exhibits.probe_cells(row.probe) if row.probe else [row.status, *blank]),
            row.probe.contents.python if row.probe and row.probe.contents and bisection.package != PYTHON else "",
            Span(row.released.isoformat() if row.released else "", "word"),
        ]
        for row in rows
    )
    return table([bisection.package, *exhibits.PROBE_HEADINGS, "Python", "released"], cells)


def telling_rows(bisection: Bisection) -> list[ReleaseRow]:
    shown = bisection_phrases.telling_versions(bisection)
    return [row for row in bisection.releases if row.probe and row.version in shown]


def edge_probes(bisection: Bisection) -> dict[str, Probe]:
    """The releases on both sides of each edge or, where there is no edge, at the ends of the range."""
    probes = bisection.probes
    windows = (*bisection.windows, *bisection.plateaus)
    edges = {v for w in windows for v in (w.last_clean, w.first_bad, w.last_bad, w.first_fixed)}
    tested = [version for version, probe in probes.items() if probe.verdict.kind != "untestable"]
    chosen = [v for v in probes if v in (edges or {*tested[:1], *tested[-1:]})][:_MOST_PANELS]
    return {f"{bisection.package} {version}": probes[version] for version in chosen}


def edge_figure(bisection: Bisection) -> Iterator[Figure]:
    if not bisection.threshold:
        yield from exhibits.growth_figure(
            paths.plot(bisection.about, bisection.package, "edges"), edge_probes(bisection)
        )
    elif len(bisection.releases) > 1:
        shaded = " The shaded releases need more than one before them." * bool(bisection.windows)
        description = f"Peak memory of each release of {bisection.package}.{shaded}"
        path = paths.plot(bisection.about, bisection.package, "peaks")
        yield Figure(path, description, functools.partial(peaks.draw, bisection, description))


def _rate_figures(bisection: Bisection) -> Iterator[Figure]:
    leaking = [window.resource for window in bisection.windows] or [MEMORY]
    for resource in dict.fromkeys(leaking) if len(bisection.releases) > 1 and not bisection.threshold else ():
        shaded = " The shaded releases leak." * bool(bisection.windows)
        description = f"Growth rate of each release of {bisection.package}, on a logarithmic axis.{shaded}"
        path = paths.plot(bisection.about, bisection.package, resource.name, "rates")
        yield Figure(path, description, functools.partial(rates.draw, bisection, resource, description))


def commits(bisection: Bisection) -> Iterator[str]:
    return (diff_phrases.commit_search(search, bisection) for window in bisection.windows for search in window.commits)


def edge_details(bisection: Bisection) -> Iterator[Details]:
    of_peaks = bool(bisection.threshold)
    for window in bisection.windows:
        for edge in window.edges:
            sides = f"with {edge.clean}", f"with {edge.bad}"
            blocks = [exhibits.differences(edge.differences, edge.culprits, *sides, of_peaks)] * bool(edge.differences)
            blocks += [exhibits.checks(edge.checks)] * bool(edge.checks)
            yield Details(f"{edge.clean} against {edge.bad}: what differs, and the runs that check it", blocks)
        for search in window.commits:
            if search.checks:
                title = f"Commits measured, of {search.count} between {search.older} and {search.newer}"
                yield Details(title, [exhibits.checks(search.checks)])


def bisection_blocks(bisection: Bisection) -> Iterator[Block]:
    if bisection.of_commits:
        yield from history_blocks(bisection)
        return
    edges, avoidance = edge_probes(bisection), bisection_phrases.avoidance(bisection)
    yield Heading(
        3, f"Bisection of {bisection.package}{bisection.range}" + ", by peak memory" * bool(bisection.threshold)
    )
    yield line(Span(bisection_phrases.sentence(bisection), "strong"), avoidance and f"Avoid it with: {avoidance}")
    yield from edge_figure(bisection)
    yield from _rate_figures(bisection)
    yield release_table(bisection, telling_rows(bisection))
    surprise = filter(None, [bisection_phrases.surprise(bisection)])
    yield Bullets(list(map(line, [*surprise, *commits(bisection), *bisection_phrases.explanations(bisection)])))
    every = [release_table(bisection, bisection.releases), *exhibits.remarks(bisection.probes)]
    yield Details(f"Every release in the range ({len(bisection.releases)}), measured or not", every)
    yield from edge_details(bisection)
    yield from exhibits.packages(edges)
    yield from exhibits.failures(bisection.probes)
    yield from exhibits.provenance(bisection.command, bisection.probes.values())
