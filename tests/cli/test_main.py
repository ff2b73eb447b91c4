"""Help, refusals of bad input, and output that has nowhere to go."""

import os
import re
import subprocess
import sys

import pytest

from leakbisect._cli.main import leakbisect
from support.machine import in_private_mounts, needs_namespaces
from support.user import COMMAND
from support.workloads import calling, counted


@pytest.mark.parametrize(
    ("words", "cause", "next_step"),
    [
        (["bisect", "nothere", "job.py"], "no package named 'nothere'", "spelling"),
        (["bisect", "tiny>5", "job.py"], "no release of tiny matches", "1.0 to 1.2"),
        (["bisect", "tiny", "job.py", "--good", "1.1"], "no release 1.1", "1.0, 1.2"),
        (["bisect", "tiny", "job.py", "--python", "2.7"], "'2.7' is not supported", "3.6 or later"),
        (["bisect", "tiny>>1", "job.py"], "not a package to bisect", "numpy>=1.14"),
        (["bisect", "nunpy"], "no case bisects nunpy", "Did you mean numpy?"),
        (["run", "pipe-pikle"], "no case or script named", "Did you mean pipe-pickle?"),
        (["run", "missing.py"], "no script at missing.py", "leakbisect list"),
        (["run", "job.py", "--env", "nowhere"], "no environment 'nowhere'", "requirements"),
        (["run", "job.py", "--as-of", "March"], "not a date", "2024-03-01"),
        (["run", "job.py", "--with", "tinny"], "no package named 'tinny'", "spelling"),
        (["run", "job.py", "--epochs", "3"], "--epochs", "go after `--`"),
        (["run", "job.ipynb"], "no script at job.ipynb", "Give the path"),
        (["run", "job.py", "--env", sys.executable], "is an interpreter", "environment's folder"),
        (["run", "job.py", "--limit", "16"], "only 16 B", "write it with a unit"),
        (["corpus", "--newer", "--bisect"], "each case's own range", "Give one"),
        (["corpus", "--advice", "--bisect"], "bisections that are stored", "Give it alone"),
        (["bisect", "tiny", "job.py", "--max-rate", "64"], "a search takes no --max-rate", "`leakbisect run`"),
        (["diff", "job.py", "--max-rate=64"], "a search takes no --max-rate", "`leakbisect run`"),
        (["report"], "holds no evidence", "--results"),
    ],
)
def test_bad_input_names_the_cause_and_the_next_step(user, index, words, cause, next_step):
    index.publish_history("tiny", "1.0 1.2")
    user.write("job.py", calling("tiny"))
    message = user.refusal(*words)
    assert cause in message
    assert next_step in message
    assert not user.results.exists()


def test_a_pipe_that_closes_during_a_run_does_not_give_the_status_of_a_leak(user):
    user.write("job.py", counted("def step():\n    pace()"))
    with user.start("run", "job.py") as process:
        process.stdout.close()
        assert process.wait() == 130


def test_every_command_has_an_example():
    commands = [leakbisect, *leakbisect.commands.values()]
    assert [c.name for c in commands if not re.search(r"Examples?:\n +.*leakbisect ", c.help)] == []


@pytest.mark.parametrize(
    ("words", "closed"),
    [
        ("--help", "stdout"),
        ("bisect --help", "stdout"),
        ("list", "stdout"),
        ("cache --json", "stdout"),
        ("no-such-command", "stderr"),
        ("run missing.py", "stderr"),
        ("run job.py", "stderr"),
    ],
)
def test_a_closed_pipe_is_an_interruption(user, words, closed):
    user.write("job.py", "")
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, closed: pipe}
        done = subprocess.run([*COMMAND, *words.split()], cwd=user.folder, env=user.environ, **streams)
    assert (done.returncode, done.stderr or b"") == (130, b"")


@pytest.mark.parametrize("folder", ["job.py/results", "broken", "ours", "x" * 300])
def test_an_unwritable_results_folder_is_refused_before_measuring(user, folder):
    for name in ("job.py", "ours/.leakbisect", "ours/evidence"):
        user.write(name, "")
    (user.folder / "broken").symlink_to("gone/for/good")
    message = user.refusal("run", "job.py", "--results", folder)
    assert "cannot write the results" in message
    assert "running" not in message


@needs_namespaces
def test_a_results_folder_on_a_read_only_mount_is_refused_before_measuring(user):
    user.write("job.py", "")
    script = 'mkdir disk; mount -t tmpfs -o ro none disk; exec "$@"'
    done = in_private_mounts(user, script, *COMMAND, "run", "job.py", "--results", "disk/new/results")
    assert done.returncode == 2
    assert "Read-only file system" in done.stderr
    assert "running" not in done.stderr


def test_help_imports_nothing_slow():
    program = "import sys, leakbisect._cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"rich", "msgspec", "yaml", "packaging", "leakbisect._report", "leakbisect._measure"} & set(loaded)
