"""The trees for a whole suite of tests, from `run`, `diff` and `screen`. They are printed, and have no page."""

from collections.abc import Iterable, Iterator, Sequence

from ..._model.explanation import Holder
from ..._model.findings import DiffReport, Run, Runs
from ..._model.probe import Residue
from ..._model.suite import ScreenReport
from ..._model.verdict import Verdict
from ..._privacy import shell_line
from ..._units import plural
from .. import phrases
from ..blocks import Block, Command, Headline, bold, brief, bullets, detail, line, table
from ..next_commands import as_command, for_one_test
from . import probes

_MOST_TESTS, _MOST_REASONS, _LONGEST_ID, _LONGEST_REASON = 20, 6, 120, 160


def _short(text: str, longest: int = _LONGEST_ID) -> str:
    return text if len(text) <= longest else f"{text[:longest]}..."


def _table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[Block]:
    """The first rows, and all of them with --verbose."""
    if rows:
        yield brief(table(columns, rows[:_MOST_TESTS]))
        yield detail(table(columns, rows))
    if len(rows) > _MOST_TESTS:
        yield brief(line(f"And {len(rows) - _MOST_TESTS:,} more, which --verbose lists."))


def _by_reason(title: str, tests: Iterable[tuple[str, str | None]]) -> Iterator[Block]:
    """Each reason once, the commonest first, with a test that has it."""
    by_reason: dict[str, list[str]] = {}
    for test, reason in tests:
        by_reason.setdefault(_short(reason or "", _LONGEST_REASON), []).append(test)
    ranked = sorted(by_reason.items(), key=lambda item: -len(item[1]))
    texts = [f"{_short(ids[0])}{f' and {len(ids) - 1:,} more' * (len(ids) > 1)}: {reason}" for reason, ids in ranked]
    if texts:
        yield line(title)
        yield bullets(detail(line(text), when=index >= _MOST_REASONS) for index, text in enumerate(texts))
    if len(texts) > _MOST_REASONS:
        yield brief(line(f"--verbose gives {plural(len(texts) - _MOST_REASONS, 'more reason')}."))


def _without_a_verdict(runs: Sequence[Run]) -> Iterator[Block]:
    for kind, title in (("inconclusive", "Could not tell:"), ("untestable", "Skipped:")):
        yield from _by_reason(title, ((run.env, run.reason) for run in runs if run.kind == kind))


def _counts(**counts: int) -> str:
    return ", ".join(f"{count:,} {words.replace('_', ' ')}" for words, count in counts.items() if count)


def run_blocks(found: Runs, leaking: Sequence[Run]) -> Iterator[Block]:
    runs = found.runs
    clean, undecided = sum(run.is_clean for run in runs), sum(run.kind == "inconclusive" for run in runs)
    skipped = len(runs) - len(leaking) - clean - undecided
    counts = _counts(leaking=len(leaking), without_a_leak=clean, undecided=undecided, skipped=skipped)
    yield Headline(found.about.name, f"{counts or 'no test is in this shard'}.")
    rows = [[_short(run.env), run.kind + " (tolerated)" * run.tolerated, phrases.growth(run)] for run in leaking]
    yield from _table(["test", "verdict", "growth"], rows)
    if len(runs) == 1:
        yield from probes.output_tail(runs)
    yield from _without_a_verdict(runs)
    if leaking and found.about.start:
        words = as_command("explain", for_one_test(found.command, found.about.start.entry, leaking[0].env))
        yield Command("See what accumulates with:", shell_line(words))


def diff_blocks(report: DiffReport, bad_runs: Sequence[Run]) -> Iterator[Block]:
    yield Headline(report.workload, report.summary)
    rows = [[_short(test.id), phrases.growth(test.good), phrases.growth(test.bad)] for test in report.tests]
    yield from _table(["test", "good", "bad"], rows)
    if rows := [[_short(test.id), phrases.growth(test.bad)] for test in report.uncompared]:
        yield line(f"These leak too, but do not pass or have no verdict with {report.good.env}:")
    yield from _table(["test", "bad"], rows)
    if len(bad_runs) == 1:
        yield from probes.output_tail(bad_runs)
    yield bullets(report.notes)
    yield from _without_a_verdict(bad_runs)


def what_is_left(residue: Residue, leak: Verdict, holder: Holder | None) -> str:
    """What accumulates and where, in a sentence."""
    if leak.resource and not leak.resource.in_bytes:
        return f"Each call leaves {leak.resource.noun}s behind."
    types = " and ".join(residue.types[:2])
    what = f"{types} objects" if types else "Python objects" if residue.place else "Native memory"
    where = f", allocated at {residue.place}" * bool(residue.place)
    return what + where + (f", kept by {holder.path}." if holder else ".")


def screen_blocks(report: ScreenReport) -> Iterator[Block]:
    name, leaks = f"{report.package} {report.version}", [leak for leak in report.leaks if not leak.own]
    if report.is_old:
        yield Headline(name, "released before the day of --since, and not screened.")
        return
    found = plural(len(leaks), "leak") if leaks else "no leak"
    tested = f"{found} in {plural(report.tested, 'test')}" if report.tested else "none of its tests could be judged"
    rest = {"undecided": len(report.undecided), "skipped": report.skipped}
    yield Headline(name, tested + "".join(f"; {count:,} {word}" for word, count in rest.items() if count) + ".")
    for leak in leaks:
        others = f"and {plural(len(leak.tests) - 1, 'other test')}" * (len(leak.tests) > 1)
        yield line(bold(f"{phrases.growth(leak)}:"), _short(leak.tests[0]), others)
        yield bullets([leak.summary, *(detail(line(_short(test))) for test in leak.tests[1:])])
    own = ((test, leak.summary) for leak in report.leaks if leak.own for test in leak.tests)
    yield from _by_reason("These grow by what the test itself keeps:", own)
    yield from _without_a_verdict(report.undecided)
    yield from _by_reason("Skipped:", ((skip.id, skip.reason) for skip in report.skips))
