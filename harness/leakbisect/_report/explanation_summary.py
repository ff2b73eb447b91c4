"""What `explain` found, in a sentence or two of plain text."""

from collections.abc import Sequence

from .._model.explanation import Explanation, Holder, Tally
from .._model.meters import FDS, THREADS
from . import phrases
from .wording import words, words_or_none

_NEARLY_ALL = 0.95
_HANDLE_VERBS = {FDS: "open on", THREADS: "running"}


def _contents(tallies: Sequence[Tally]) -> str:
    """The heaviest type, and the heaviest that is no built-in, since that tells whose objects these are."""
    kinds = [tally.kind for tally in tallies]
    named = dict.fromkeys([*kinds[:1], *[kind for kind in kinds if "." in kind][:1]])
    return " and ".join(named) + " objects" if named else "memory"


def _keeping(holder: Holder) -> str:
    if holder.reachable:
        return f"{_contents(holder.holds)}, kept by {words(holder.path)}"
    if holder.path.kind == "cycles":
        return f"{_contents(holder.holds)} in {words(holder.path)}"
    return f"{_contents(holder.holds)} held with no Python referrer, by native code or a reference never released"


def _python_cause(found: Explanation) -> str | None:
    if not (found.holders or found.sites or found.types):
        return None
    what = _keeping(found.holders[0]) if found.holders else _contents(found.types)
    return f"What accumulates: {what}." + (f" The heaviest line is {found.sites[0].stack[0]}." if found.sites else "")


def _cause(found: Explanation) -> str | None:
    if found.verdict.resource and (verb := _HANDLE_VERBS.get(found.verdict.resource)):
        return f"They are {verb} {found.handles[0].kind}." if found.handles else None
    if not (found.shares and (place := found.place_outside_python)):
        return _python_cause(found)
    rates = found.shares.rates
    part = rates[place] / sum(rates.values())
    share = "Nearly all of it is " if part > _NEARLY_ALL else f"About {part:.0%} of it is "
    share += "native memory" if place == "native" else "in mappings, outside any heap"
    if found.native_sites:
        stack = found.native_sites[0].stack
        caller = next((frame for frame in stack if ".py:" in frame), None)
        share += f", allocated under {caller}" if caller else f", allocated by {stack[0]}"
    # Python objects that tally up beside native memory are usually what owns it.
    if found.holders and found.holders[0].reachable:
        return f"{_python_cause(found)} {share}, which those objects may own."
    return f"{share}."


def summarise(found: Explanation) -> str:
    verdict = found.verdict
    if found.summary:
        return found.summary
    if verdict.kind == "flat":
        return f"Nothing grows ({phrases.growth(verdict)} over {phrases.horizon(verdict)}), so nothing was traced."
    if found.process is None:
        return f"Could not tell: {words_or_none(verdict.reason) or 'no process stands out as growing'}."
    state = {"leak": "leaks", "bounded": "grows, but is bounded:"}.get(verdict.kind, "may or may not leak; it grows")
    return f"{found.process} {state} {phrases.growth(verdict)}. {_cause(found) or 'Could not tell what accumulates.'}"
