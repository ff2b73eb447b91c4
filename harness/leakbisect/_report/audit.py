"""An audit as text and as JSON. It imports little, since audit must answer within a second."""

from collections.abc import Iterator
from typing import Any

from .._audit.match import AuditResult, Hit, window_text


def _plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def headline(result: AuditResult) -> str:
    hits, doubts = result.audit.hits, result.audit.doubts
    if hits:
        return f"{result.name}: {_plural(len(hits), 'known leak')}."
    if doubts:
        return f"{result.name}: could not tell; it may have {_plural(len(doubts), 'known leak')}."
    return f"{result.name}: no known leak."


def _hit_lines(hit: Hit) -> Iterator[str]:
    leak = hit.leak
    yield f"{leak.package} {hit.version}" + (f" ({hit.condition})" if hit.condition else "") + f": {leak.case}"
    yield f"  Use:       {leak.use}"
    if hit.rate is None:
        yield f"  Inferred:  this release was not measured; it is inside the window {window_text(leak)}"
    else:
        yield f"  Measured:  {leak.resource.format_rate(hit.rate, leak.unit)} in this release"
    if leak.first_fixed:
        yield f"  Fixed in:  {leak.first_fixed}"
    else:
        clean = f"; {leak.last_clean} is the last clean one" if leak.last_clean else ""
        yield f"  Fixed in:  no release tested, up to {leak.last_bad}{clean}"
    if leak.report:
        yield f"  Report:    {leak.report}"


def lines(result: AuditResult) -> Iterator[str]:
    """What follows the headline."""
    for hit in result.audit.hits:
        yield ""
        yield from _hit_lines(hit)
    yield ""
    yield from (f"Could not tell ({doubt.leak.case}): {doubt.reason}." for doubt in result.audit.doubts)
    yield from result.audit.notes
    covered = f" ({', '.join(result.covered)})" if result.covered else ""
    yield (
        f"Bisections cover {len(result.covered)} of the {_plural(result.listed, 'package')} listed{covered}, "
        "and only under the uses that were measured."
    )


def document(result: AuditResult) -> dict[str, Any]:
    findings = [
        {
            "package": hit.leak.package,
            "version": hit.version,
            "case": hit.leak.case,
            "first_fixed": hit.leak.first_fixed and str(hit.leak.first_fixed),
            "use": hit.leak.use,
            "measured": hit.rate is not None,
            "resource": hit.leak.resource.name,
            "rate": hit.rate,
            "unit": hit.leak.unit,
            "condition": hit.condition or None,
        }
        for hit in result.audit.hits
    ]
    undecided = [{"package": d.leak.package, "case": d.leak.case, "reason": d.reason} for d in result.audit.doubts]
    return {"schema": 1, "findings": findings, "undecided": undecided, "notes": result.audit.notes}
