"""The commands that only read."""

import json
from pathlib import Path

import click

from .._corpus.load import load_corpus
from .._errors import InputError
from .._evidence.results import Results
from .._report import documents, terminal


def report(results: Path, as_json: bool) -> int:
    from .._report.render import render

    folder = Results(results)
    folder.check_is_ours()
    if not folder.files():
        raise InputError(f"{results} holds no evidence. Run `leakbisect run` or `bisect` first, or give --results.")
    for problem in render(folder):
        terminal.say(terminal.make_console(stderr=True), problem, indent="")
    findings, table = folder.load()[0], results / "README.md"
    if as_json:
        click.echo(json.dumps({**documents.findings_document(findings), "table": str(table)}, indent=2))
    else:
        console = terminal.make_console()
        terminal.print_summary(console, findings)
        terminal.say(console, f"Table: {table}")
    return 0


def list_cases(as_json: bool) -> int:
    cases = load_corpus().cases
    if as_json:
        entries = [
            {
                "name": name,
                "title": case.title,
                "report": case.report,
                "slow": case.slow,
                "package": case.bisect and case.bisect.package,
                "range": case.bisect and case.bisect.range,
                "environments": list(case.environments),
            }
            for name, case in cases.items()
        ]
        click.echo(json.dumps({"schema": documents.SCHEMA, "cases": entries}, indent=2))
    else:
        rows = ([name, c.bisect.package if c.bisect else "", "slow" * c.slow, c.title] for name, c in cases.items())
        terminal.print_table(terminal.make_console(), ["case", "bisects", "", "what it shows"], rows)
    return 0
