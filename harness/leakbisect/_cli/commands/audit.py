from pathlib import Path

import click
from click.core import ParameterSource

from .. import flags


@click.command()
@click.argument("env", required=False, type=click.Path(path_type=Path))
@click.option(
    "--results",
    type=click.Path(path_type=Path),
    default="leakbisect-results",
    show_default=True,
    metavar="DIR",
    help="Your own bisections, checked beside the corpus's.",
)
@flags.as_json
def audit(env: Path | None, results: Path, as_json: bool) -> int:
    """Check an environment for known leaks, offline.

    ENV is a requirements, lock or conda file, pyproject.toml, or an environment's folder; by default, the active
    environment. Every extra, group and platform in it is checked.
    Exit status: 1 for a known leak, 125 where it may have one (an unpinned requirement), else 0.

    \b
    Examples:
      leakbisect audit requirements.txt
      leakbisect audit .venv --json
    """
    import json

    from ..._commands import audit as command
    from ..._errors import InputError
    from ..._report import audit as report
    from ..._report.escape import plain

    is_chosen = click.get_current_context().get_parameter_source("results") is not ParameterSource.DEFAULT
    if is_chosen and not results.is_dir():
        raise InputError(f"there is no folder {results}. Give --results a folder that `leakbisect bisect` wrote.")
    result = command.audit(env, results)
    for remark in result.remarks:
        click.echo(plain(remark), err=True)
    click.secho(plain(report.headline(result)), bold=True, err=as_json)
    for line in report.lines(result):
        click.echo(f"  {plain(line)}".rstrip(), err=as_json)
    if as_json:
        click.echo(json.dumps(report.document(result), indent=2))
    return command.status_of_audit(result)
