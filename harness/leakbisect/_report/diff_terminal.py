"""A diff, and the commits of a bisection, as they are printed."""

from collections.abc import Iterable

from rich.console import Console

from .._model.findings import Bisection, Diff
from .._model.probe import Probe
from . import diff_phrases, peak_phrases, phrases
from .terminal import print_failure, print_table, say
from .wording import words


def _print_output(console: Console, probes: Iterable[Probe]) -> None:
    if failed := next((probe for probe in probes if probe.verdict.kind == "untestable"), None):
        print_failure(console, failed)


def print_diff(console: Console, diff: Diff) -> None:
    say(console, f"{diff.about.name}: {diff_phrases.headline(diff)}", "bold", "")
    sides = {"good": diff.good, "bad": diff.bad}
    verdicts = ((side, run.env, run.probe.verdict) for side, run in sides.items())
    if diff.threshold:
        peaks = ([side, env, peak_phrases.size(v) or v.kind] for side, env, v in verdicts)
        print_table(console, ["side", "environment", "peak"], peaks)
    else:
        rows = ([side, env, v.kind, phrases.growth(v), phrases.where(v)] for side, env, v in verdicts)
        print_table(console, ["side", "environment", "verdict", "growth", "where"], rows)
    _print_output(console, (run.probe for run in sides.values()))
    for run in sides.values():
        if run.probe.verdict.reason:
            say(console, f"{run.env}: {words(run.probe.verdict.reason)}")
    for sentence in diff_phrases.explanations(diff):
        say(console, sentence)


def print_commits(console: Console, bisection: Bisection) -> None:
    """Those of the user's own history are in its headline."""
    for search in (search for window in bisection.windows for search in window.commits if not bisection.of_commits):
        if not (search.commit or search.suspects):
            _print_output(console, (check.probe for check in search.checks[-1:]))
        say(console, diff_phrases.commit_search(search, bisection), "bold" if search.commit else "")
