import click

from .. import flags


@click.command("list")
@flags.as_json
def list_cases(as_json: bool) -> int:
    """Show the cases of the corpus.

    \b
    Example:
      leakbisect list --json
    """
    from .. import reading

    return reading.list_cases(as_json)
