"""A search through the user's own history as blocks: for its workload's page, and as a report of its own."""

from collections.abc import Iterator

from .._model.findings import Bisection
from . import bisection_phrases, exhibits, history_phrases, paths
from .blocks import Block, Bullets, Details, Heading, Span, line, table


def history_blocks(bisection: Bisection, is_a_report: bool = False) -> Iterator[Block]:
    """A report is pasted elsewhere, so it links to no file of the results folder."""
    probes, shown = bisection.probes, bisection_phrases.telling_versions(bisection)
    edges = {label: probe for label, probe in probes.items() if label in shown and probe.contents}
    searches = [search for window in bisection.windows for search in window.commits]
    title = f"Commits of {bisection.package}, {bisection.range}" + ", by peak memory" * bool(bisection.threshold)
    yield Heading(1 if is_a_report else 3, title)
    yield line(Span(bisection_phrases.sentence(bisection), "strong"))
    if not (is_a_report or bisection.threshold):
        yield from exhibits.growth_figure(paths.plot(bisection.about, bisection.package, "commits"), edges)
    rows = (
        [Span(row.version, "word"), *exhibits.probe_cells(row.probe), Span(str(row.released or ""), "word")]
        for row in bisection.releases
        if row.probe
    )
    yield table(["commit", *exhibits.PROBE_HEADINGS, "date"], rows)
    explained = [search.explanation for search in searches if search.explanation]
    yield from exhibits.remarks(probes, [*history_phrases.explanations(bisection), *explained])
    for search in searches:
        yield Details(f"Every changed file ({len(search.files)})", [Bullets(list(map(line, search.files)))])
        yield Details("Every run of a commit", [exhibits.checks(search.checks)])
    for edge in (edge for window in bisection.windows for edge in window.edges if edge.differences):
        changed = exhibits.differences(edge.differences, edge.culprits, "before", "after", bool(bisection.threshold))
        yield Details(
            "The packages that changed, and the runs that check them", [changed, exhibits.checks(edge.checks)]
        )
    yield from exhibits.packages(edges)
    yield from exhibits.failures(probes)
    yield from exhibits.provenance(bisection.command, probes.values())
