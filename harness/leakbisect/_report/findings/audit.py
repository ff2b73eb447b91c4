"""The tree for an audit: the known leaks of an environment, and what could not be told."""

from collections.abc import Iterator

from ..._corpus.auditing import AuditResult
from ..._model.audit import LeakMatch, Unmeasured
from ..._units import plural
from .. import terminal
from ..blocks import Block, Fields, Span, bullets


def headline(result: AuditResult) -> str:
    hits, doubts = result.audit.hits, result.audit.doubts
    if hits:
        return f"{result.name}: {plural(len(hits), 'known leak')}."
    if doubts:
        return f"{result.name}: could not tell; it may have {plural(len(doubts), 'known leak')}."
    return f"{result.name}: no known leak."


def blocks(result: AuditResult) -> Iterator[Block]:
    """All that follows the headline."""
    yield from map(_known_leak, result.audit.hits)
    yield bullets(_caveats(result))


def lines(result: AuditResult) -> Iterator[str]:
    return terminal.plain_lines(blocks(result))


def _known_leak(hit: LeakMatch) -> Fields:
    values = {"Use": hit.use, "Cause": hit.cause}
    if hit.rate is None:
        values["Inferred"] = f"this release was not measured; it is inside the window {hit.window}"
    else:
        values["Measured"] = f"{hit.resource.format_rate(hit.rate, hit.unit)} in this release"
    values["Fixed in"] = hit.first_fixed or f"no release tested, up to {hit.last_bad}"
    values["Move to"] = hit.upgrade_to or hit.go_back_to or "no release is known to be free of leaks"
    values |= {"Pin": hit.pin and hit.package + hit.pin, "Advice": hit.advice, "Report": hit.report}
    title = f"{hit.package} {hit.version}" + (f" ({hit.condition})" if hit.condition else "") + f": {hit.case}"
    return Fields({label: Span(text or "") for label, text in values.items()}, title)


def _unmeasured(one: Unmeasured) -> str:
    share = f" (in {len(one.cases)} of its {one.out_of} cases)" * (len(one.cases) < one.out_of)
    return f"{one.package} {one.version}{share}"


def _caveats(result: AuditResult) -> Iterator[str]:
    yield from (f"Could not tell ({doubt.case}): {doubt.reason}." for doubt in result.audit.doubts)
    yield from result.audit.notes
    if result.unmeasured:
        yield f"Not known, since the release was not measured: {', '.join(map(_unmeasured, result.unmeasured))}."
    covered = f" ({', '.join(result.covered)})" if result.covered else ""
    yield (
        f"Bisections cover {len(result.covered)} of the {plural(result.listed, 'package')} listed{covered}, "
        "and only under the uses that were measured."
    )
