"""The section on leaks at the end of pytest's output."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from . import CheckFields

# Each result, the worst first, with its words in the count and its colour.
_RESULTS = {
    "leak": ("leaking", "red"),
    "could not tell": ("could not tell", "yellow"),
    "not checked": ("not checked", "yellow"),
    "tolerated": ("tolerated", "cyan"),
    "no leak": ("without a leak", "green"),
}


def write_summary(terminal: Any, findings: Mapping[str, CheckFields]) -> None:
    """Clean tests are listed with -v."""
    terminal.section("leaks")
    for wanted, (_, colour) in _RESULTS.items():
        for test, found in sorted(findings.items()):
            if found["result"] == wanted and (wanted != "no leak" or terminal.config.option.verbose > 0):
                terminal.line(f"{test}: {found['summary']}", **{colour: True})
    counts = Counter(found["result"] for found in findings.values())
    told = ", ".join(f"{counts[result]} {words}" for result, (words, _) in _RESULTS.items() if counts[result])
    terminal.line(f"{len(findings)} test{'s' * (len(findings) > 1)}: {told}.", bold=True)
