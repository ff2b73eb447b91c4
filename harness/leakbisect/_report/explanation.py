"""An explanation in words, on the terminal and as JSON."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace

from rich.console import Console

from .._model.explanation import Explanation, Holder, Shares, Site, Tally
from .._units import format_bytes, format_rate
from . import phrases
from .documents import SCHEMA, Document
from .terminal import say

_NEARLY_ALL = 0.95
_PLACES = {"python": "Python heap", "native": "native heap", "mappings": "mappings"}


def _rates(shares: Shares | None) -> dict[str, float]:
    return {name: rate for name, rate in asdict(shares).items() if rate is not None} if shares else {}


def _contents(piles: Sequence[Tally]) -> str:
    """The heaviest type, and the heaviest that is no built-in, since that tells whose objects these are."""
    kinds = [pile.kind for pile in piles]
    named = dict.fromkeys([*kinds[:1], *[kind for kind in kinds if "." in kind][:1]])
    return " and ".join(named) + " objects" if named else "memory"


def _keeping(holder: Holder) -> str:
    if holder.reachable:
        return f"{_contents(holder.holds)}, kept by {holder.path}"
    if holder.path.startswith("reference cycles"):
        return f"{_contents(holder.holds)} in {holder.path}"
    return f"{_contents(holder.holds)} held with no Python referrer, by native code or a reference never released"


def _python_cause(found: Explanation) -> str | None:
    if not (found.holders or found.sites or found.types):
        return None
    what = _keeping(found.holders[0]) if found.holders else _contents(found.types)
    return f"What accumulates: {what}." + (f" The heaviest line is {found.sites[0].stack[0]}." if found.sites else "")


def _cause(found: Explanation) -> str | None:
    if found.verdict.resource in ("fds", "threads"):
        verb = "open on" if found.verdict.resource == "fds" else "running"
        return f"They are {verb} {found.handles[0].kind}." if found.handles else None
    rates = _rates(found.shares)
    place = max(rates, key=rates.__getitem__) if any(rates.values()) else None
    if place not in ("native", "mappings") or "python" not in rates:
        return _python_cause(found)
    part = rates[place] / sum(rates.values())
    share = "Nearly all of it is " if part > _NEARLY_ALL else f"About {part:.0%} of it is "
    share += "native memory" if place == "native" else "in mappings, outside any heap"
    if found.native_sites:
        stack = found.native_sites[0].stack
        caller = next((frame for frame in stack if ".py:" in frame), None)
        share += f", allocated under {caller}" if caller else f", allocated by {stack[0]}"
    # Python objects that pile up beside native memory are usually what owns it.
    if found.holders and found.holders[0].reachable:
        return f"{_python_cause(found)} {share}, which those objects may own."
    return f"{share}."


def summarise(found: Explanation) -> Explanation:
    verdict = found.verdict
    if verdict.kind == "flat":
        summary = f"Nothing grows ({phrases.growth(verdict)} over {phrases.horizon(verdict)}), so nothing was traced."
        return replace(found, summary=summary, answered=True)
    if found.process is None:
        return replace(found, summary=f"Could not tell: {verdict.reason or 'no process stands out as growing'}.")
    state = {"leak": "leaks", "bounded": "grows, but is bounded:"}.get(verdict.kind, "may or may not leak; it grows")
    cause = _cause(found)
    summary = f"{found.process} {state} {phrases.growth(verdict)}. {cause or 'Could not tell what accumulates.'}"
    return replace(found, summary=summary, answered=cause is not None)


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
        yield _row(holder.size, None, holder.path + ("" if holder.reachable else ", with no Python referrer"))
        for pile in holder.holds:
            added = f"{pile.count:,} {pile.kind}" if pile.count else f"a growing {pile.kind}"
            yield _below(f"holds {added} ({format_bytes(pile.size)})")


def print_explanation(console: Console, found: Explanation) -> None:
    unit = found.verdict.unit
    say(console, f"{found.about.name} [{found.env}]: {found.summary}", "bold", "")
    rates = _rates(found.shares)
    total = sum(rates.values())
    shares = (
        f"{format_rate(rate, 'memory', unit):>15}  {rate / total:>4.0%}  {_PLACES[name]}"
        for name, rate in rates.items()
        if total
    )
    _section(console, "Where it grows", shares)
    over = f"over {found.traced:,.0f} traced steps" if unit == "step" else f"over {found.traced:.1f} traced seconds"
    handles = "Descriptors" if found.verdict.resource == "fds" else "Threads"
    _section(console, f"{handles} added {over}", (f"{pile.count:>9,}  {pile.kind}" for pile in found.handles))
    _section(console, f"Native allocations kept {over} (size, blocks)", _site_lines(found.native_sites))
    _section(console, f"Objects added {over} (size, count)", (_row(p.size, p.count, p.kind) for p in found.types))
    _section(console, "Allocated at (size, blocks)", _site_lines(found.sites))
    _section(console, "Kept alive by", _holder_lines(found.holders))
    console.print()
    for note in found.notes:
        say(console, note)
    if found.verdict.kind == "leak" and found.holders and found.holders[0].reachable:
        say(console, phrases.buffer_caveat(found.verdict))
    elif found.process and found.verdict.reason:
        say(console, f"The verdict is {found.verdict.kind}: {found.verdict.reason}")


def explanation_document(found: Explanation) -> Document:
    verdict, own = found.verdict, asdict(found)
    parts = ("summary", "process", "traced", "shares", "types", "sites", "holders", "native_sites", "handles", "notes")
    facts = {"verdict": verdict.kind, "resource": verdict.resource, "rate": verdict.rate, "unit": verdict.unit}
    entry = {"workload": found.about.name, "env": found.env, **facts, **{name: own[name] for name in parts}}
    return {"schema": SCHEMA, "explanations": [entry]}
