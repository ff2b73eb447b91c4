"""The commands that only read."""

import json
from pathlib import Path

import click

from .._corpus.load import load_corpus
from .._errors import InputError
from .._model.explanation import load_explanations
from .._model.results import Results
from .._report import documents, paths, terminal


def report(results: Path, as_json: bool) -> int:
    from .._report.render import render

    folder = Results(results)
    folder.check_is_ours()
    if not any(results.glob("evidence/**/*.json")):
        raise InputError(f"{results} holds no evidence. Run `leakbisect run` or `bisect` first, or give --results.")
    for problem in render(folder):
        terminal.say(terminal.make_console(stderr=True), problem, indent="")
    findings, table, page = folder.load()[0], results / paths.TABLE, results / paths.PAGE
    if as_json:
        places = {"table": str(table), "page": str(page), "csv": str(results / paths.CSV)}
        click.echo(json.dumps(documents.findings_document(findings) | places, indent=2))
    else:
        console = terminal.make_console()
        terminal.print_summary(console, [*findings, *load_explanations(folder)[0]])
        terminal.say(console, f"Table: {table}")
        terminal.say(console, f"Page: {page}")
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
