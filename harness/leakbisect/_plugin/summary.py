"""The section on leaks at the end of pytest's output."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

# Each result, the worst first, with its words in the count and its colour.
_RESULTS = {
    "leak": ("leaking", "red"),
    "could not tell": ("could not tell", "yellow"),
    "not checked": ("not checked", "yellow"),
    "tolerated": ("tolerated", "cyan"),
    "no leak": ("without a leak", "green"),
}


def write_summary(terminal: Any, findings: Mapping[str, Sequence[str]]) -> None:
    """`findings` has each test's result and summary. Clean tests are listed with -v."""
    terminal.section("leaks")
    for wanted, (_, colour) in _RESULTS.items():
        for test, (result, summary) in sorted(findings.items()):
            if result == wanted and (result != "no leak" or terminal.config.option.verbose > 0):
                terminal.line(f"{test}: {summary}", **{colour: True})
    counts = Counter(result for result, _ in findings.values())
    told = ", ".join(f"{counts[result]} {words}" for result, (words, _) in _RESULTS.items() if counts[result])
    terminal.line(f"{len(findings)} test{'s' * (len(findings) > 1)}: {told}.", bold=True)
