"""Compares finished findings with what envs.yaml expects. Nothing that measures or searches reads this."""

from collections.abc import Sequence
from dataclasses import replace

from packaging.version import Version

from .._corpus.schema import Expectation, ExpectedWindow
from .._model.findings import Bisection, Run, Window
from .._units import format_rate


def check_run(run: Run, expectation: Expectation) -> Run:
    verdict = run.probe.verdict
    demands: dict[str, bool] = {}
    if expectation.verdicts:
        demands[" or ".join(expectation.verdicts)] = verdict.kind in expectation.verdicts
    if expectation.min_rate is not None:
        text = f"at least {format_rate(expectation.min_rate, verdict.resource, verdict.unit)}"
        demands[text] = verdict.rate is not None and verdict.rate >= expectation.min_rate
    if expectation.max_rate is not None:
        text = f"at most {format_rate(expectation.max_rate, verdict.resource, verdict.unit)}"
        # A run that saw no growth shows only that the rate is under its detection limit.
        demands[text] = (
            verdict.rate is not None and (verdict.rate or verdict.detection_limit or 0) <= expectation.max_rate
        )
    if expectation.resource:
        demands[f"of {expectation.resource}"] = verdict.resource == expectation.resource
    if expectation.process:
        demands[f"in {expectation.process}"] = expectation.process in (verdict.process or "")
    return replace(run, expected=", ".join(demands), as_expected=all(demands.values()), reason=expectation.reason)


def _edges(window: Window | ExpectedWindow) -> tuple[object, ...]:
    edges = (window.last_clean, window.first_bad, window.last_bad, window.first_fixed)
    return window.resource, *(edge and Version(edge) for edge in edges)


def check_bisection(bisection: Bisection, expected: Sequence[ExpectedWindow]) -> Bisection:
    found, wanted = set(map(_edges, bisection.windows)), set(map(_edges, expected))
    # A search that is not exhaustive stops at the first windows it meets.
    matches = found == wanted or (bool(found) and found < wanted and not bisection.complete)
    is_answered = bisection.answer == ("windows" if wanted else "no leak")
    text = "; ".join(
        f"{w.last_clean or 'none'} clean, {w.first_bad} to {w.last_bad} leaking, {w.first_fixed or 'none'} fixed"
        for w in expected
    )
    as_expected = matches and is_answered and all(window.confirmed for window in bisection.windows)
    return replace(bisection, expected=text or "no leak", as_expected=as_expected)
