"""Which job `explain` runs: the very one that a bisection gave a release."""

import json
import platform
import sys
from dataclasses import replace
from unittest.mock import Mock

import pytest
from benchmarks.report import drawn_bisection
from packaging.version import Version

from leakbisect._cli.main import leakbisect
from leakbisect._cli.parameters import CommandLine
from leakbisect._commands import bisect, explain
from leakbisect._commands.jobs import MeasuringContext
from leakbisect._commands.options import BisectOptions, ExplainOptions, command_to_repeat
from leakbisect._commands.targets import find_target
from leakbisect._envs.index.settings import user_settings
from leakbisect._measure.local import LocalExecutor
from leakbisect._model.evidence import Results
from leakbisect._privacy import shell_line
from leakbisect._report.next_commands import explain_command
from leakbisect._search.axes import parse_spec
from support.workloads import calling

MINOR = "{}.{}".format(*sys.version_info)
CASE = {
    "budget": 7,
    "bisect": {"package": "tiny", "range": ">=1", "requirements": "core", "args": ["-x"], "variables": {"A": "1"}},
}


@pytest.fixture
def project(user, index, as_the_user, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", index.url)
    monkeypatch.setenv("MODE", "fast")
    index.publish("core", "1.0", day="2024-01-01")
    index.publish("tiny", "1.2", day="2024-02-01")
    user.write("job.py", calling("tiny"))
    user.write("pins.txt", "core==1.0\ntiny==1.0\n")
    user.write("corpus/cases/demo.py", calling("tiny"))
    corpus = user.write("corpus/envs.yaml", json.dumps({"format": 1, "cases": {"demo": CASE}}))
    monkeypatch.setenv("LEAKBISECT_CORPUS", str(corpus))
    return user


def parsed(words):
    """A context with the options that the command line makes of these words."""
    (name, *own), arguments = CommandLine.split(list(words))
    values = leakbisect.commands[name].make_context(name, list(own)).params
    given = {field: value for field, value in values.items() if value not in (None, False)}
    options = {"bisect": BisectOptions, "explain": ExplainOptions}[name](
        **given, arguments=arguments, command_line=command_to_repeat([name, *own], arguments)
    )
    return MeasuringContext(options, LocalExecutor(Mock(), False, user_settings()))


@pytest.mark.parametrize(
    ("words", "version"),
    [
        ("tiny[fast]>=1 job.py --good 1.2 --all --with core --setenv MODE --budget=9 --network -- --good x", "1.2"),
        ("--env pins.txt tiny job.py --max-memory 1G --as-script", "1.2"),
        ("tiny demo", "1.2"),
        (f"python=={MINOR}.* demo --with tiny", MINOR),
    ],
)
def test_the_printed_command_gives_the_job_that_was_measured(project, monkeypatch, words, version):
    measured = []

    def search(axis, *_):
        measured.append(axis.job(version))
        drawn = drawn_bisection("job.py", releases=6)
        rows = tuple(replace(row, version=version) for row in drawn.releases if row.version == "1.2")
        window = replace(drawn.windows[0], first_bad=version, last_bad=version, first_fixed=None)
        return replace(drawn, package=axis.name, releases=rows, windows=(window,))

    monkeypatch.setattr(bisect, "bisect_along", search)
    monkeypatch.setattr(
        "leakbisect._envs.build.interpreters.available_versions", lambda: [Version(platform.python_version())]
    )
    words = ["bisect", *words.split()]
    context = parsed(words)
    request, target = parse_spec(context.options.spec), find_target(context.options.target)
    bisection = bisect.bisect_target(target, request, context)

    context = parsed(explain_command(bisection)[1:])
    assert [
        explain.job_as_in_bisect(context.options.release, find_target(context.options.target), context)[1]
    ] == measured


def test_a_pin_gets_the_packages_of_its_day_or_those_that_a_bisection_measured(project):
    context = parsed(["explain", "job.py", "--with", "tiny==1.2"])
    target, results = find_target("job.py"), Results(project.results)
    _, job = explain.job_as_in_run(target, context)
    assert str(explain.job_at_pin_date(job, target, context).recipe.as_of) == "2024-02-02"

    results.save(drawn_bisection("job.py", releases=6, packages=1))
    recipe = explain.job_at_pin_date(job, target, context).recipe
    assert (recipe.python, {*recipe.requirements}) == ("3.11.9", {"tiny==1.2", "other-0==1.0"})

    context = parsed(["explain", "job.py", "--with", "tiny==1.2", "--env", "today"])
    assert explain.job_at_pin_date(explain.job_as_in_run(target, context)[1], target, context) is None


def test_a_bisection_that_follows_a_diff_is_explained_by_its_list_of_packages():
    words = ("leakbisect", "diff", "~/my job.py", "--good", "a.txt", "--bad=b.txt", "-r", "c.txt", "--setenv", "KEY")
    drawn = drawn_bisection("job.py", releases=6, packages=1)
    bisection = replace(drawn, command=words, about=replace(drawn.about, is_case=False))
    command = shell_line(explain_command(bisection))
    assert command.endswith("explain ~/'my job.py' --python 3.11.9 --with tiny==1.2 --with other-0==1.0 --setenv KEY")
    assert explain_command(replace(bisection, windows=())) is None
