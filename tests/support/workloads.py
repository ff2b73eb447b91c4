"""Workloads that count their steps, so that a verdict does not depend on how many fit into a budget."""

import textwrap

_PAUSES = 400
_PACE = """

import itertools, sys, time

def pace(numbers=itertools.count(1)):
    number = next(numbers)
    if number % {between_pauses} == 0:
        time.sleep({pause})
    if number == {steps}:
        sys.exit()
"""


def counted(script, steps=12_000, seconds=1):
    """Adds a `pace()` for each step to call, which ends the workload after `steps`.

    Samples are taken by the clock, so it also sleeps for `seconds` in all: a fast machine gets enough of them too.
    """
    between_pauses = max(steps // _PAUSES, 1)
    pace = _PACE.format(steps=steps, between_pauses=between_pauses, pause=seconds * between_pauses / steps)
    return textwrap.dedent(script).strip("\n") + pace


def calling(module):
    """A counted workload whose step is the `work()` of a package from `support.packages`."""
    return counted(f"import {module}\n\ndef step():\n    {module}.work()\n    pace()")
