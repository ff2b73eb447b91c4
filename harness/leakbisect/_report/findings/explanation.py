"""The tree for what `explain` found."""

from collections.abc import Iterator
from dataclasses import replace

from ..._model.explanation import Explanation, Holder, Remedy, Site, Tally
from ..._model.meters import FDS, MEMORY, THREADS
from ..._privacy import shell_line
from ..._units import format_bytes
from .. import conclusions, phrases
from ..blocks import Block, Command, Heading, Headline, Line, Ranking, Span, bold, bullets, detail, line, table
from ..headlines import holder_name, summarise
from . import probes

_PLACES = {"python": "Python heap", "native": "native heap", "mappings": "mappings"}
_HOLDERS, _SITES, _NATIVE_SITES = "Kept alive by", "Allocated at", "Native allocations kept"


def blocks(explanation: Explanation) -> Iterator[Block]:
    yield Heading(3, f"What accumulates in {explanation.env}")
    yield Headline(f"{explanation.about.name} [{explanation.env}]", summarise(explanation))
    yield from evidence(explanation)
    # A command that explains on its way to something else has its own next step.
    if explanation.command[1:2] == ("explain",):
        yield from _next_step(explanation)


def evidence(explanation: Explanation) -> Iterator[Block]:
    """All that follows the headline."""
    verdict = explanation.run
    length = explanation.traced
    traced = f"Counts and sizes are growth over {length:,.6g} traced {verdict.unit}s" if length else ""
    yield line(
        "Verdict without tracing:",
        probes.verdict_span(verdict),
        f"({phrases.growth(verdict) or verdict.reason}).",
        traced and traced + (f" of {phrases.process_name(explanation.process)}." if explanation.process else "."),
        only="page",
    )
    yield from _leading_rows_first(explanation)
    if explanation.remedies:
        at = explanation.remedies_at
        when = f"read at step {at:,.0f}" if verdict.unit == "step" else f"after {at:.0f} s"
        yield line(bold(f"Remedies, each {when}"))
        rows = (_remedy_cells(remedy, verdict.unit) for remedy in explanation.remedies)
        yield table(["setting", "resident", "growth", "took", "outcome"], rows)
    is_settled = bool(explanation.run.library_cache or (explanation.own_line and explanation.container))
    notes = (detail(line(note), is_settled) for note in explanation.notes)
    yield bullets([*_known_leaks(explanation), *notes])
    # On a page, the workload's other findings may have settled this.
    is_said = bool(verdict.library_cache) or (is_settled and verdict.kind == "leak")
    yield detail(bullets(_caveat(explanation), only="terminal"), is_said)
    python = f" (Python {explanation.python})" * bool(explanation.python)
    yield probes.rerun(f"Measured on {explanation.measured.date()}{python}.", explanation.command)


def rankings(explanation: Explanation) -> Iterator[Ranking]:
    """The lists of what grows, in a profiler's style. An exporter leaves out those with no rows."""
    unit, rates = explanation.unit, explanation.shares.rates if explanation.shares else {}
    total = sum(rates.values())
    shares = [
        ([MEMORY.format_rate(rate, unit), f"{rate / total:.0%}"], line(_PLACES[place]))
        for place, rate in rates.items()
        if total
    ]
    handles = [([f"{tally.count:,}"], line(tally.kind)) for tally in explanation.handles]
    holders = [([format_bytes(holder.size)], _holder(holder)) for holder in explanation.holders]
    types = [(_size_and_count(tally), line(tally.kind)) for tally in explanation.types]
    sites = [(_size_and_count(site), _site(site)) for site in explanation.sites]
    native_sites = [(_size_and_count(site), _site(site)) for site in explanation.native_sites]
    traced = _stretch(explanation.traced, unit)
    natively_traced = _stretch(explanation.native_traced or explanation.traced, unit)

    yield Ranking("Where it grows", ["rate", "share"], shares)
    yield Ranking(f"{(explanation.resource or MEMORY).noun.capitalize()}s added over {traced}", ["count"], handles)
    yield Ranking(_HOLDERS, ["size"], holders)
    yield Ranking(f"Objects added over {traced}", ["size", "count"], types)
    yield Ranking(_SITES, ["size", "blocks"], sites)
    yield Ranking(f"{_NATIVE_SITES} over {natively_traced}", ["size", "blocks"], native_sites)


def _leading_titles(explanation: Explanation) -> tuple[str, ...]:
    """How the titles begin of the rankings that bear the headline out."""
    if explanation.run.library_cache and not explanation.suspects:
        return ()
    if explanation.resource in (FDS, THREADS):
        return (explanation.resource.noun.capitalize(), _SITES)
    if explanation.own_line and explanation.holders and explanation.holders[0].added_at:
        return (_HOLDERS,)
    return (_NATIVE_SITES,) if explanation.place_outside_python and explanation.native_sites else (_HOLDERS, _SITES)


def _leading_rows_first(explanation: Explanation) -> Iterator[Block]:
    """A page has every ranking. A terminal has the first row of those that lead, and the rest as detail."""
    for ranking in rankings(explanation):
        if not ranking.title.startswith(_leading_titles(explanation)):
            yield detail(ranking)
            continue
        yield replace(ranking, only="page")
        yield replace(ranking, rows=ranking.rows[:1], only="terminal")
        yield detail(replace(ranking, title=f"{ranking.title}, besides", rows=ranking.rows[1:], only="terminal"))


def _stretch(length: float, unit: str) -> str:
    return f"{length:,.0f} traced steps" if unit == "step" else f"{length:.1f} traced seconds"


def _size_and_count(entry: Tally | Site) -> list[str]:
    return [format_bytes(entry.size), f"{entry.count:,}"]


def _holder(holder: Holder) -> Line:
    spans = [Span(holder_name(holder) + ("" if holder.reachable else ", with no Python referrer"))]
    for added in holder.added_at:
        spans += [Span(f"added to at {added.place}", "aside"), Span(added.source, "source")]
    if holder.attribute:
        spans.append(Span(f"reached as {holder.path}", "aside"))
    for tally in holder.holds:
        what = f"{tally.count:,} {tally.kind}" if tally.count else f"a growing {tally.kind}"
        spans.append(Span(f"holds {what} ({format_bytes(tally.size)})", "aside"))
    return line(*spans)


def _site(site: Site) -> Line:
    spans = [Span(site.stack[0]), Span(site.source, "source")]
    for frame in site.stack[1:]:
        spans.append(Span(f"from {frame}", "aside"))
        if site.own and site.own.place == frame:
            spans.append(Span(site.own.source, "source"))
    return line(*spans)


def _remedy_cells(remedy: Remedy, unit: str) -> list[str]:
    return [
        remedy.setting or "untreated",
        "" if remedy.resident is None else format_bytes(remedy.resident),
        "" if remedy.rate is None else MEMORY.format_rate(max(remedy.rate, 0), unit),
        "" if remedy.seconds is None else f"{remedy.seconds:.1f} s",
        remedy.failure or "helps" * remedy.helps,
    ]


def _known_leaks(explanation: Explanation) -> Iterator[str]:
    for leak in explanation.known_leaks:
        fix = f"fixed in {leak.first_fixed}" if leak.first_fixed else "not fixed in any release that was tested"
        yield f"{leak.package} {leak.version} has a known leak, {fix}. It may be this one: {leak.use} ({leak.case})."


def _caveat(explanation: Explanation) -> Iterator[str]:
    verdict, reason = explanation.run, explanation.run.reason
    is_held = (
        explanation.holders and explanation.holders[0].reachable and not conclusions.is_observed(explanation.about)
    )
    # `growing` gets its own reason instead, which says more, such as that the script ended.
    if verdict.kind == "leak" and is_held and conclusions.may_be_a_buffer(verdict):
        yield phrases.buffer_caveat(verdict)
        return
    if reason and reason.kind == "fragmentation" and explanation.remedies:
        reason = reason.cause  # without the advice to try the remedies that have just been tried
    if reason and (explanation.process or explanation.cause):
        yield f"The verdict is {verdict.kind}: {reason}"


# What to do next


def _own_advice(explanation: Explanation, place: str) -> str:
    holder = explanation.holders[0] if explanation.holders else None
    if explanation.resource in (FDS, THREADS):
        return f"{'Close what is opened' if explanation.resource == FDS else 'End the threads that start'} at {place}."
    if explanation.container:
        verb = "adds" if holder and holder.added_at else "makes"
        return f"Remove from {explanation.container} what {place} {verb} once it has been used, or give it a bound."
    if holder and holder.path.kind == "cycles":
        return f"Break the cycles that {place} makes, or call gc.collect() now and then."
    return f"Release what {place} allocates."


def advice(explanation: Explanation) -> str:
    """The one thing to do, as a sentence. It is empty where there is nothing to do, or nothing is known."""
    cache, suspects = explanation.run.library_cache, explanation.suspects
    if best := explanation.best_remedy:
        return f"Set {best.setting} in the environment that starts it."
    if cache and cache.kind == "compilation":
        calls = [site.own.place for site in explanation.sites if site.own][:1]
        return f"Stop the recompilation: pad the inputs{' at '.join(['', *calls])} to a few fixed shapes."
    if cache and not suspects:
        return f"Bound {cache.name} with `{cache.setting}`, or check that it fits in memory."
    if explanation.own_line:
        return _own_advice(explanation, explanation.own_line.place)
    if fixed := next((leak for leak in explanation.known_leaks if leak.upgrade_to), None):
        return f"Upgrade {fixed.package} to {fixed.upgrade_to}, and run it again."
    if suspects:
        return f"Bisect {suspects[0]} next."
    if explanation.container and explanation.run.grows and not explanation.cause:
        return f"Remove from {explanation.container} what has been used, or give it a bound."
    return ""


def _next_step(explanation: Explanation) -> Iterator[Block]:
    text, (program, _, *words) = advice(explanation), explanation.command
    if not text.startswith("Bisect "):
        yield line(bold(text) if text else None, only="terminal")
    elif not any(word.partition("=")[0] == "--release" for word in words):  # which comes from a bisection
        command = shell_line([program, "bisect", explanation.suspects[0], *words])
        yield Command("Find the release with:", command, is_bold=True, only="terminal")
