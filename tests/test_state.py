"""Kills, full disks, damage and a second run lose no measurement and change no answer."""

import json
import random
import signal
import sys
import threading
import time

import psutil
import pytest

from leakbisect._environments.commands import run_installer
from leakbisect._errors import BuildError, OutsideError
from support.machine import in_private_mounts, needs_namespaces, processes_marked, scratch_folder, wait_until
from support.user import COMMAND
from support.workloads import calling

BISECT = ("tiny", "work.py")
RUN = ("work.py", "--with", "tiny==1.0")


@pytest.fixture(autouse=True)
def tiny(user, index):
    index.publish_history("tiny", "1.0 1.1 1.2", leaks=["1.1", "1.2"])
    user.write("work.py", calling("tiny"))


def answer(bisection):
    return [(w["last_clean"], w["first_bad"], w["last_bad"], w["confirmed"]) for w in bisection["windows"]]


def evidence(user):
    return {path.name: path.read_bytes() for path in user.cache.glob("evidence/*.json")}


@pytest.mark.early
def test_thirty_kills_change_neither_the_answer_nor_a_finished_probe(user):
    moments, finished, kills = random.Random(7), {}, 0
    with scratch_folder() as temporary:
        user.environ["TMPDIR"] = str(temporary)
        while kills < 30:
            run = user.start("bisect", "--json", *BISECT)
            # From the first line on, so that no kill is spent on the interpreter's start.
            run.stderr.readline()
            time.sleep(moments.choice([0.03, 0.1, 0.3, 1]) * moments.random())
            run.kill()
            run.communicate()
            assert run.returncode in (0, -signal.SIGKILL)
            kills += run.returncode != 0
            assert finished.items() <= evidence(user).items()
            finished = evidence(user)
        assert answer(user.bisect(*BISECT)) == [("1.0", "1.1", "1.2", True)]
        assert finished.items() <= evidence(user).items()
        wait_until(lambda: not processes_marked(str(user.cache)) and not list(temporary.glob("leakbisect-*")))
    assert "1.1" in (user.results / "README.md").read_text()


def test_two_runs_at_once_share_the_cache_and_the_results(user):
    user.write("other.py", "def step(): pass")
    runs = [user.start("bisect", "--json", *BISECT) for _ in range(2)]
    user.measure("other.py")
    outputs = [run.communicate() for run in runs]
    for printed, _ in outputs:
        assert answer(json.loads(printed)["bisections"][0]) == [("1.0", "1.1", "1.2", True)]
    assert sum(said.count("tiny 1.0: running") + said.count("tiny 1.0, run 1: running") for _, said in outputs) == 1
    table = (user.results / "README.md").read_text()
    assert "work.py" in table
    assert "other.py" in table


def test_an_installer_does_not_outlive_a_killed_harness_and_its_half_work_is_redone(user, index):
    release, stalled = threading.Event(), threading.Event()

    def stall_the_installation(path):
        if path.endswith(".whl") and list(user.cache.glob("environments/*")):
            stalled.set()
            release.wait(120)

    index.fault = stall_the_installation
    run = user.start("run", *RUN)
    assert stalled.wait(120)
    installers = psutil.Process(run.pid).children(recursive=True)
    assert "uv" in [process.name() for process in installers]
    run.kill()
    run.communicate()
    wait_until(lambda: not processes_marked(str(user.cache)), seconds=20)
    release.set()
    assert "half-built" in user.run("run", *RUN).stderr
    assert not list(user.cache.glob("building/*"))


def test_an_edit_during_a_run_stops_it_and_stores_nothing(user):
    # In place, so that the workload sees the edit and can last until then.
    until_edited = """
        import sys, time
        def step():
            time.sleep(0.01)
            if open(__file__).read().endswith("#"):
                sys.exit()
        """
    script = user.write("work.py", until_edited)
    run = user.start("run", *RUN, "--horizon", "1000000000", "--in-place")
    next(line for line in run.stderr if "running" in line)
    with open(script, "a") as file:
        file.write("#")
    assert "work.py changed" in run.stderr.read()
    run.communicate()
    assert (run.returncode, evidence(user)) == (125, {})


def test_what_a_build_leaves_running_ends_with_it(tmp_path):
    sleeper = [sys.executable, "-c", "import time; time.sleep(300)", str(tmp_path)]
    build = f"import subprocess; subprocess.Popen({sleeper}); print('built')"
    assert run_installer([sys.executable, "-c", build], tmp_path, {}, threading.Event()) == "built\n"
    wait_until(lambda: not processes_marked(str(tmp_path)), seconds=20)


@pytest.mark.parametrize(
    ("build", "error", "cause"),
    [
        ("import os; os.kill(os.getpid(), 9)", OutsideError, "killed by a signal"),
        ("print('x' * 50_000_000); exit('error: no compiler')", BuildError, "no compiler"),
        ("exit('fatal: unable to access x: Could not resolve host')", OutsideError, "a download failed"),
        ("input()", BuildError, "EOFError"),
    ],
)
def test_only_a_builds_own_failure_is_held_against_it(tmp_path, build, error, cause):
    with pytest.raises(error, match=cause):
        run_installer([sys.executable, "-c", build], tmp_path, {}, threading.Event())


def test_damage_is_reported_and_repaired(user):
    user.measure(*RUN)
    [module] = user.cache.glob("environments/*/lib/*/site-packages/tiny.py")
    module.unlink()
    [probe], [finding] = user.cache.glob("evidence/*.json"), user.results.glob("evidence/*/*.json")
    for path in (probe, finding):
        path.write_bytes(path.read_bytes()[:200])
    said = user.run("run", *RUN).stderr
    assert "A stored probe was damaged" in said
    assert "half-built or damaged" in said
    assert json.loads(finding.read_text())["runs"][0]["probe"]["verdict"]["kind"] == "flat"
    for path in (*user.cache.glob("recipes/*"), user.cache / "size"):
        path.write_bytes(b"\0" * 100)
    said = user.run("run", *RUN).stderr
    assert "record of an environment was damaged" in said
    assert "(stored)" in said
    probe.write_text(probe.read_text().replace('"flat"', '"leak"'))
    assert "A stored probe was damaged" in user.run("run", *RUN).stderr


@needs_namespaces
@pytest.mark.parametrize(("full", "size"), [("cache", "4k"), ("cache", "64k"), ("work/leakbisect-results", "4k")])
def test_a_full_disk_is_reported_and_the_same_command_works_once_there_is_room(user, full, size):
    script = """
        disk=$1 size=$2; shift 2
        mkdir "$disk"; mount -t tmpfs -o "size=$size" none "$disk"
        "$@" > /dev/null || echo $?
        mount -o remount,size=50m "$disk"
        "$@" --json
    """
    done = in_private_mounts(user, script, user.folder.parent / full, size, *COMMAND, "run", *RUN)
    status, _, document = done.stdout.partition("\n")
    assert status == "125", done.stderr
    assert "Free some space" in done.stderr
    assert "Traceback" not in done.stderr
    assert "untestable" not in done.stderr
    assert done.stderr.count(": running") == 1
    assert json.loads(document)["runs"][0]["verdict"] == "flat"
