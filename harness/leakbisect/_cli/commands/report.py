from typing import Any

import click

from .. import flags


@click.command()
@flags.results
@flags.as_json
def report(**given: Any) -> int:
    """Render the results again from their stored evidence.

    It writes README.md, results.csv, index.html, the plots, and a report for each bisection to file upstream.

    \b
    Example:
      leakbisect report --results results
    """
    from .. import reading

    return reading.report(**given)
