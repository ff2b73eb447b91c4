"""Brings a results folder's pages up to date, without loading the renderer when they are."""

from pathlib import Path

from .._model.findings import Bisection
from .._model.results import Results
from . import memo, paths


def report_path(results: Results, bisection: Bisection) -> Path:
    """Where `publish` puts the report to file upstream."""
    return results.folder / paths.report(bisection)


def _is_current(results: Results, earlier: memo.RenderingMemo) -> bool:
    workloads, folder = earlier.workloads.values(), results.folder
    return (
        not earlier.had_problems
        and {folder / name for workload in workloads for name in workload.read} == set(results.files())
        and all(memo.are_unchanged(folder, workload.read | workload.written) for workload in workloads)
        and memo.are_unchanged(folder, earlier.written)
    )


def publish(results: Results) -> list[str]:
    """Reads and renders only the workloads that changed.

    Returns a sentence on each piece of evidence that could not be read, and each file that was in the way.
    """
    earlier = memo.recall(results.folder)
    if _is_current(results, earlier):
        return []
    from .render import render

    return render(results, earlier)
