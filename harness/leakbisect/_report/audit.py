"""An audit as text and as JSON. It imports little, since audit must answer within a second."""

from collections.abc import Iterator
from typing import Any

from .._audit.match import Hit, window_text
from .._commands.audit import AuditResult
from .._units import format_rate


def _plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def headline(outcome: AuditResult) -> str:
    hits, doubts = outcome.audit.hits, outcome.audit.doubts
    if hits:
        return f"{outcome.name}: {_plural(len(hits), 'known leak')}."
    if doubts:
        return f"{outcome.name}: could not tell; it may have {_plural(len(doubts), 'known leak')}."
    return f"{outcome.name}: no known leak."


def _hit_lines(hit: Hit) -> Iterator[str]:
    leak = hit.leak
    yield f"{leak.package} {hit.version}" + (f" (where {hit.condition})" if hit.condition else "") + f": {leak.case}"
    yield f"  Use:       {leak.use}"
    if hit.rate is None:
        yield f"  Inferred:  this release was not measured; it is inside the window {window_text(leak)}"
    else:
        yield f"  Measured:  {format_rate(hit.rate, leak.resource, leak.unit)} in this release"
    if leak.first_fixed:
        yield f"  Fixed in:  {leak.first_fixed}"
    else:
        clean = f"; {leak.last_clean} is the last clean one" if leak.last_clean else ""
        yield f"  Fixed in:  no release tested, up to {leak.last_bad}{clean}"
    if leak.report:
        yield f"  Report:    {leak.report}"


def lines(outcome: AuditResult) -> Iterator[str]:
    """What follows the headline."""
    for hit in outcome.audit.hits:
        yield ""
        yield from _hit_lines(hit)
    yield ""
    yield from (f"Could not tell ({doubt.leak.case}): {doubt.reason}." for doubt in outcome.audit.doubts)
    yield from outcome.audit.notes
    covered = f" ({', '.join(outcome.covered)})" if outcome.covered else ""
    yield (
        f"Bisections cover {len(outcome.covered)} of the {_plural(outcome.listed, 'package')} listed{covered}, "
        "and only under the uses that were measured."
    )


def document(outcome: AuditResult) -> dict[str, Any]:
    findings = [
        {
            "package": hit.leak.package,
            "version": hit.version,
            "case": hit.leak.case,
            "first_fixed": hit.leak.first_fixed and str(hit.leak.first_fixed),
            "use": hit.leak.use,
            "measured": hit.rate is not None,
            "resource": hit.leak.resource,
            "rate": hit.rate,
            "unit": hit.leak.unit,
        }
        for hit in outcome.audit.hits
    ]
    undecided = [{"package": d.leak.package, "case": d.leak.case, "reason": d.reason} for d in outcome.audit.doubts]
    return {"schema": 1, "findings": findings, "undecided": undecided, "notes": outcome.audit.notes}
