"""A script pasted from a bug report works unchanged."""

import subprocess
import sys
import textwrap

import pytest
from uv import find_uv_bin

from leakbisect._workload import load_workload
from support.packages import CLEAN, leaking
from support.workloads import calling, counted

PASTED = """
    import argparse, multiprocessing, time
    import settings

    def worker(rounds):
        import alpha
        due = time.monotonic()
        while True:
            # Paced by the clock, so that a busy machine does not bend the growth per second.
            while due < time.monotonic():
                alpha.work()
                due += 0.005 / rounds
            print("epoch done " * 2000)
            time.sleep(0.005)

    if __name__ == "__main__":
        parser = argparse.ArgumentParser()
        parser.add_argument("--data", required=True)
        rounds = int(open(parser.parse_args().data).read()) * settings.FACTOR
        open("checkpoint.bin", "w").close()
        multiprocessing.get_context("spawn").Process(target=worker, args=(rounds,)).start()
        while True:
            time.sleep(1)
"""
ARGUMENTS = ("--budget", "6", "--", "--data", "data/rounds.txt")


@pytest.fixture
def pasted(user, index):
    index.publish("alpha", "1.0")
    index.publish("alpha", "1.1", leaking(15_000))  # far above the start-up of a child, in so short a run
    index.publish("private", "1.0", "FACTOR = 2\n")
    user.write("train.py", PASTED)
    user.write("settings.py", "from private import FACTOR\n")
    user.write("data/rounds.txt", "5\n")


def make_venv(user, index, *names):
    venv = user.folder / ".venv"
    for words in (
        ["venv", "--python", sys.executable, venv],
        ["pip", "install", "--python", venv, "--default-index", index.url, *names],
    ):
        subprocess.run([find_uv_bin(), *words, "--no-cache", "--quiet"], env=user.environ, check=True)
    return venv


@pytest.mark.early
def test_run_bisect_and_diff_with_the_environment_that_they_have(user, index, pasted):
    venv = make_venv(user, index, "alpha", "private")
    index.publish("private", "2.0", "raise ImportError('not the release that they have')\n" + CLEAN, day="2022-01-01")
    files = set(venv.rglob("*"))

    run = user.measure("train.py", "--env", ".venv", *ARGUMENTS, status=1)
    assert (run["verdict"], run["unit"]) == ("leak", "second")
    assert run["process"].startswith("child")

    user.write("old.txt", "alpha==1.0\nprivate==1.0\n")
    found = user.json("diff", "train.py", "--good", "old.txt", "--bad", ".venv", "--no-bisect", *ARGUMENTS)
    assert found["culprits"] == [{"package": "alpha", "good": "1.0", "bad": "1.1"}]

    [window] = user.bisect("alpha", "train.py", "--env", ".venv", *ARGUMENTS)["windows"]
    assert (window["first_bad"], window["confirmed"]) == ("1.1", True)
    assert not (user.folder / "checkpoint.bin").exists()
    assert set(venv.rglob("*")) == files


def test_a_missing_dependency_gets_advice(user, pasted):
    printed = user.run("bisect", "alpha", "train.py", *ARGUMENTS, status=125).stdout
    assert "No module named 'private'" in printed
    assert "--with" in printed


def test_the_advice_for_a_script_that_ends_too_soon_solves_it(user):
    user.write("short.py", "kept = []\nkept.append(bytearray(2000))\n")
    assert "def step():" in user.measure("short.py", status=125)["reason"]
    user.write("short.py", counted("kept = []\ndef step():\n    kept.append(bytearray(2000))\n    pace()"))
    assert user.measure("short.py", status=1)["verdict"] == "leak"


STEP = "def step():\n    model.train()\n"
MAIN = "if __name__ == '__main__':\n"


@pytest.mark.parametrize(
    ("rest", "form"),
    [
        ("model = 1", "step"),
        ("model = 1\nfor _ in range(100):\n    step()", "step"),
        (f"model = 1\n{MAIN}    while True:\n        step()", "step"),
        ("model = 1\ndef serve():\n    while True:\n        pass\nThread(target=serve).start()", "step"),
        ("def batches():\n    while True:\n        yield 1\nmodel = batches()", "step"),
        ("def wait():\n    while True:\n        return 1\nmodel = wait()", "step"),
        ("def step():\n    yield", "script"),
        ("model = 1\nwhile True:\n    step()", "script"),
        ("model = 1\nwith session():\n    while 1:\n        step()", "script"),
        ("model = 1\nfor _ in range(10**6):\n    step()", "script"),
        ("model = 1\nfor _ in itertools.count():\n    step()", "script"),
        ("model = 1\ndef main():\n    while True:\n        step()\nmain()", "script"),
        (f"{MAIN}    model = 1\n    while True:\n        step()", "script"),
        (f"def main():\n    global model\n    model = 1\n{MAIN}    main()", "script"),
    ],
)
def test_a_function_called_step_is_only_driven_where_that_would_work(tmp_path, rest, form):
    (tmp_path / "job.py").write_text(STEP + rest)
    assert load_workload("job", tmp_path / "job.py", tmp_path, ()).form == form


@pytest.mark.parametrize("name", ["helper.py", "data/a.bin", "given.txt", "b.csv", "dotted/a", "shards/a"])
def test_evidence_is_not_reused_once_an_input_changes(tmp_path, name):
    script = """
        import glob, os, helper
        inputs = [os.path.join("data", "a.bin"), *glob.glob("*.csv"), "./dotted"]
    """
    (tmp_path / "job.py").write_text(textwrap.dedent(script))
    for folder in ("data", "dotted", "shards"):
        (tmp_path / folder).mkdir()

    def fingerprint(changed, text):
        (tmp_path / changed).write_text(text)
        return load_workload(
            "job", tmp_path / "job.py", tmp_path, ("--input=given.txt", f"{tmp_path}/shards")
        ).fingerprint

    assert fingerprint(name, "1") == fingerprint("notes.md", "unrelated") != fingerprint(name, "2")


@pytest.mark.parametrize(
    ("added", "module"),
    [("'../src'", "src/lib.py"), ("str(Path(__file__).parents[1])", "lib/core.py"), ("'{root}/far'", "far/lib.py")],
)
def test_nor_once_a_module_on_a_widened_path_changes(tmp_path, added, module):
    script, library = tmp_path / "examples/job.py", tmp_path / module
    for path in (script, library):
        path.parent.mkdir()
    script.write_text(f"import sys\nsys.path.insert(0, {added.format(root=tmp_path)})\nimport lib\n")

    def fingerprint(changed, text):
        changed.write_text(text)
        return load_workload("job", script, script.parent, ()).fingerprint

    assert fingerprint(library, "1") == fingerprint(tmp_path / "other.py", "") != fingerprint(library, "2")


def test_a_fix_tried_in_their_own_environment_is_measured(user, index):
    index.publish("alpha", "1.0", leaking())
    user.write("job.py", calling("alpha"))
    venv = make_venv(user, index, "alpha")
    words = ("job.py", "--env", ".venv")
    user.measure(*words, status=1)
    assert "(stored)" in user.run("run", *words, status=1).stderr
    [module] = venv.glob("lib/*/site-packages/alpha.py")
    module.write_text(leaking().replace("append", "count "))
    assert user.measure(*words)["verdict"] == "flat"


def test_a_main_block_that_is_skipped_is_named_and_can_be_run(user):
    script = """
        import time

        def step():
            return bytearray(10_000)

        if __name__ == "__main__":
            history, start = [], time.monotonic()
            while True:
                history += [step() for _ in range(int(1000 * (time.monotonic() - start)) - len(history))]
                time.sleep(0.002)
        """
    user.write("job.py", script)
    assert "pass --as-script" in user.run("run", "job.py").stderr
    assert user.measure("job.py", "--budget", "5", "--as-script", status=1)["unit"] == "second"


def test_a_file_in_the_home_folder_gets_advice_that_finds_it(user, tmp_path):
    (tmp_path / "settings.ini").touch()
    user.environ["HOME"] = str(tmp_path)
    user.write("job.py", "import os\n\ndef step():\n    os.stat(os.path.expanduser('~/settings.ini'))\n")
    assert "--setenv HOME" in user.measure("job.py", status=125)["reason"]
    assert user.measure("job.py", "--setenv", "HOME")["verdict"] == "flat"


def test_arguments_named_like_secrets_are_not_stored(user):
    user.write("job.py", "import sys\nsys.exit(str(sys.argv))\n")
    arguments = ["--hf-token", "first-secret", "--api_key=second-secret", "--tokenizer", "bert-base-cased"]
    user.run("run", "job.py", "--", *arguments, status=125)
    stored = b"".join(path.read_bytes() for path in user.results.rglob("*") if path.is_file())
    assert b"-secret" not in stored
    assert b"bert-base-cased" in stored


def test_a_reader_that_goes_away_is_not_told_of_a_leak(user):
    user.write("job.py", "def step():\n    pass\n")
    with user.start("run", "job.py") as process:
        process.stdout.close()
        assert process.wait() == 130
