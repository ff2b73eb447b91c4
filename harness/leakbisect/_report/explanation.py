"""An explanation on the terminal and as JSON."""

from collections.abc import Iterable, Sequence

from rich.console import Console

from .._model.explanation import Explanation, Holder, Site, Tally
from .._model.meters import MEMORY
from .._units import format_bytes
from . import phrases
from .documents import SCHEMA, Document
from .explanation_summary import summarise
from .terminal import say
from .wording import sentences, words

_PLACES = {"python": "Python heap", "native": "native heap", "mappings": "mappings"}


def _section(console: Console, heading: str, lines: Iterable[str]) -> None:
    if lines := list(lines):
        console.print()
        say(console, heading, "bold")
        for line in lines:
            text = line.lstrip()
            say(console, text, indent=" " * (4 + len(line) - len(text)))


def _row(size: int, count: int | None, text: str) -> str:
    return f"{format_bytes(size):>9}  {'' if count is None else f'{count:,}':>9}  {text}"


def _below(text: str) -> str:
    return " " * 24 + text


def _site_lines(sites: Sequence[Site]) -> Iterable[str]:
    for site in sites:
        yield _row(site.size, site.count, site.stack[0] + (f"   {site.source}" if site.source else ""))
        yield from (_below(f"from {frame}") for frame in site.stack[1:])


def _holder_lines(holders: Sequence[Holder]) -> Iterable[str]:
    for holder in holders:
        yield _row(holder.size, None, words(holder.path) + ("" if holder.reachable else ", with no Python referrer"))
        for tally in holder.holds:
            added = f"{tally.count:,} {tally.kind}" if tally.count else f"a growing {tally.kind}"
            yield _below(f"holds {added} ({format_bytes(tally.size)})")


def print_explanation(console: Console, found: Explanation) -> None:
    unit = found.verdict.unit
    say(console, f"{found.about.name} [{found.env}]: {summarise(found)}", "bold", "")
    rates = found.shares.rates if found.shares else {}
    total = sum(rates.values())
    shares = (
        f"{MEMORY.format_rate(rate, unit):>15}  {rate / total:>4.0%}  {_PLACES[name]}"
        for name, rate in rates.items()
        if total
    )
    _section(console, "Where it grows", shares)
    over = f"over {found.traced:,.0f} traced steps" if unit == "step" else f"over {found.traced:.1f} traced seconds"
    handles = f"{(found.verdict.resource or MEMORY).noun.capitalize()}s"
    _section(console, f"{handles} added {over}", (f"{tally.count:>9,}  {tally.kind}" for tally in found.handles))
    _section(console, f"Native allocations kept {over} (size, blocks)", _site_lines(found.native_sites))
    _section(console, f"Objects added {over} (size, count)", (_row(p.size, p.count, p.kind) for p in found.types))
    _section(console, "Allocated at (size, blocks)", _site_lines(found.sites))
    _section(console, "Kept alive by", _holder_lines(found.holders))
    console.print()
    for note in sentences(found.notes):
        say(console, note)
    if found.verdict.kind == "leak" and found.holders and found.holders[0].reachable:
        say(console, phrases.buffer_caveat(found.verdict))
    elif found.process and found.verdict.reason:
        say(console, f"The verdict is {found.verdict.kind}: {words(found.verdict.reason)}")


def _tally_documents(tallies: Sequence[Tally]) -> list[Document]:
    return [{"kind": tally.kind, "count": tally.count, "size": tally.size} for tally in tallies]


def _site_documents(sites: Sequence[Site]) -> list[Document]:
    return [{"stack": site.stack, "count": site.count, "size": site.size, "source": site.source} for site in sites]


def explanation_document(found: Explanation) -> Document:
    verdict, shares = found.verdict, found.shares
    entry = {
        "workload": found.about.name,
        "env": found.env,
        "verdict": verdict.kind,
        "resource": verdict.resource and verdict.resource.name,
        "rate": verdict.rate,
        "unit": verdict.unit,
        "summary": summarise(found),
        "process": found.process,
        "traced": found.traced,
        "shares": shares and {"python": shares.python, "native": shares.native, "mappings": shares.mappings},
        "types": _tally_documents(found.types),
        "sites": _site_documents(found.sites),
        "holders": [
            {"path": words(h.path), "reachable": h.reachable, "size": h.size, "holds": _tally_documents(h.holds)}
            for h in found.holders
        ],
        "native_sites": _site_documents(found.native_sites),
        "handles": _tally_documents(found.handles),
        "notes": sentences(found.notes),
    }
    return {"schema": SCHEMA, "explanations": [entry]}
