"""The tree for a diff of two environments."""

from collections.abc import Iterator

from ..._model.findings import Diff
from ..._units import plural
from .. import outputs, phrases
from ..blocks import Block, Details, Heading, Headline, Span, bullets, table
from ..headlines import headline, notes_of
from . import probes


def blocks(diff: Diff) -> Iterator[Block]:
    sides, checks = {"good": diff.good, "bad": diff.bad}, (*diff.probes, *diff.repeats)
    by_label = {f"{side}: {run.env}": run for side, run in sides.items()}
    yield Heading(3, f"{diff.good.env} against {diff.bad.env}" + ", by peak memory" * bool(diff.threshold))
    yield Headline(diff.about.name, headline(diff))
    yield from probes.growth_figure(outputs.plot(diff.about, "diff"), by_label)
    yield table(
        ["side", "environment", *probes.columns()],
        ([side, Span(run.env, "word"), *probes.cells(run)] for side, run in sides.items()),
    )
    yield probes.difference_table(diff.differences, diff.culprits, "good", "bad", bool(diff.threshold))
    yield from probes.output_tail(by_label.values())
    yield from probes.reasons((run.env, run) for run in sides.values())
    yield bullets(_explanations(diff))
    yield probes.notes(by_label.values())
    if checks:
        yield Details("The mixes that were measured", [probes.check_table(checks)])
    yield from probes.packages(by_label)
    yield from probes.failures(by_label | {check.label: check for check in checks})
    yield probes.provenance(diff.command, by_label.values())


def _explanations(diff: Diff) -> Iterator[str]:
    if diff.answer == "culprits":
        yield f"That is {len(diff.culprits)} of {plural(len(diff.differences), 'difference')} between the two."
    yield from notes_of(diff)
    if diff.threshold:
        yield from probes.peak_may_be_a_leak(diff.bad.env, diff.good, diff.bad)
        yield from probes.peak_method(diff.threshold, (diff.good, diff.bad))
    if diff.answer == "no leak":
        yield probes.PEAK_INSTEAD
    if diff.answer == "leaks alike":
        yield "Look to the script itself, or to a package that both share: `leakbisect explain` shows what grows."
        yield phrases.buffer_caveat(diff.bad)
