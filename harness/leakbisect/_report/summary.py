"""One row per workload and bisected package: the table that results open with."""

from collections.abc import Sequence
from dataclasses import dataclass

from packaging.version import Version

from .._evidence.findings import About, Bisection, Finding, Runs
from .._verdict.verdict import Verdict


@dataclass(frozen=True)
class Row:
    about: About
    verified: str
    package: str = ""
    last_clean: str = ""
    first_bad: str = ""
    fixed_in: str = ""
    verdict: Verdict | None = None
    basis: str = ""


def _from_bisection(bisection: Bisection) -> list[Row]:
    verified, probes = bisection.verified.date().isoformat(), bisection.probes
    rows = [
        Row(
            bisection.about,
            verified,
            bisection.package,
            window.last_clean or "",
            window.first_bad,
            window.first_fixed or "",
            probes[window.first_bad].verdict,
            "bisected, confirmed" if window.confirmed else "bisected, not confirmed",
        )
        for window in bisection.windows
    ]
    telling = _most_telling([probe.verdict for probe in probes.values()])
    return rows or [Row(bisection.about, verified, bisection.package, verdict=telling, basis=bisection.answer)]


def _most_telling(verdicts: Sequence[Verdict]) -> Verdict:
    order = ["untestable", "flat", "bounded", "inconclusive", "leak"]
    return max(verdicts, key=lambda verdict: (order.index(verdict.kind), verdict.rate or verdict.ceiling or 0))


def _from_runs(runs: Runs) -> Row:
    """Named environments bracket a leak, though releases between them may not have been measured."""
    package = runs.about.package or ""
    kinds = {
        Version(run.probe.contents.versions[package]): run.probe.verdict.kind
        for run in runs.runs
        if run.probe.contents and package in run.probe.contents.versions
    }
    bad = sorted(version for version, kind in kinds.items() if kind == "leak")
    clean = sorted(version for version, kind in kinds.items() if kind in ("flat", "bounded"))
    before = [version for version in clean if bad and version < bad[0]][-1:]
    after = [version for version in clean if bad and version > bad[-1]][:1]
    last_clean, first_bad, fixed_in = ("".join(map(str, versions)) for versions in (before, bad[:1], after))
    verdict = _most_telling([run.probe.verdict for run in runs.runs])
    verified = runs.verified.date().isoformat()
    return Row(runs.about, verified, package, last_clean, first_bad, fixed_in, verdict, "named environments")


def by_workload(findings: Sequence[Finding]) -> dict[str, list[Finding]]:
    """The documented incidents first, then the other cases, then scripts."""
    grouped: dict[str, list[Finding]] = {}
    for finding in sorted(
        findings, key=lambda f: (f.about.incident or 1 << 30, not f.about.is_case, f.about.name, f.kind)
    ):
        grouped.setdefault(finding.about.name, []).append(finding)
    return grouped


def summary_rows(findings: Sequence[Finding]) -> list[Row]:
    rows = []
    for own in by_workload(findings).values():
        bisected = [row for finding in own if isinstance(finding, Bisection) for row in _from_bisection(finding)]
        rows += bisected or [_from_runs(finding) for finding in own if isinstance(finding, Runs)]
    return rows
