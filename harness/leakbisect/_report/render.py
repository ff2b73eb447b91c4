"""Writes a results folder's pages from its evidence."""

from collections.abc import Iterator, Sequence

import pandas as pd

from .. import _cache
from .._evidence.findings import Bisection, Finding, Runs
from .._evidence.results import Results
from .._verdict.verdict import Verdict
from . import escape, phrases
from .summary import by_workload, summary_rows


def _table(frame: pd.DataFrame) -> str:
    lines = [
        list(frame.columns),
        ["---"] * len(frame.columns),
        *frame.fillna("").astype(str).map(escape.markdown).to_numpy(),
    ]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _cells(verdict: Verdict) -> dict[str, str]:
    return {"verdict": verdict.kind, "growth": phrases.growth(verdict), "process": phrases.where(verdict)}


def _summary(findings: Sequence[Finding]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "case": row.about.name,
            "report": row.about.report,
            "package": row.package,
            "last clean": row.last_clean,
            "first bad": row.first_bad,
            "fixed in": row.fixed_in,
            "rate": phrases.growth(row.verdict) if row.verdict else "",
            "process": phrases.where(row.verdict) if row.verdict else "",
            "verified": row.verified,
        }
        for row in summary_rows(findings)
    )


def _section(finding: Finding) -> Iterator[str]:
    if isinstance(finding, Runs):
        yield _table(pd.DataFrame({"environment": run.env, **_cells(run.probe.verdict)} for run in finding.runs))
    if isinstance(finding, Bisection):
        yield escape.markdown(phrases.headline(finding))
        yield _table(pd.DataFrame({finding.package: v, **_cells(probe.verdict)} for v, probe in finding.probes.items()))
        yield from map(escape.markdown, phrases.explanations(finding))


def render(results: Results) -> list[str]:
    """Returns a sentence on each piece of evidence that could not be read."""
    with results.locked():
        findings, problems = results.load()
        summary = _summary(findings)
        blocks = ["# Results", _table(summary)]
        for name, own in by_workload(findings).items():
            blocks += [
                f"## {escape.markdown(name)}",
                *(block for finding in own for block in _section(finding)),
            ]
        _cache.write_atomically(results.folder / "README.md", "\n\n".join(blocks).encode() + b"\n")
        _cache.write_atomically(
            results.folder / "results.csv", summary.map(escape.spreadsheet).to_csv(index=False).encode()
        )
    return problems
