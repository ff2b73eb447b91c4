"""The workload forms, children, evidence and cases, through the command line."""

import platform

import pytest

from support.workloads import calling, counted

LEAK = "kept = []\n\ndef step():\n    kept.append(bytearray(1000))\n"
CLEAN = "def step():\n    bytearray(1000)\n"

WORKER = """
import multiprocessing, subprocess, sys

def serve(receive, send):
    kept = []
    while receive():
        kept.append(bytes(range(150)))
        send(b"1")

def serve_pipe(pipe):
    serve(pipe.recv_bytes, pipe.send_bytes)

def run(tick):
    if sys.argv[1] == "subprocess":
        code = "import job, os; job.serve(lambda: os.read(0, 1), lambda data: os.write(1, data))"
        child = subprocess.Popen([sys.executable, "-c", code], stdin=-1, stdout=-1, bufsize=0)
        send, receive = child.stdin.write, lambda: child.stdout.read(1)
    else:
        ours, theirs = multiprocessing.Pipe()
        multiprocessing.get_context(sys.argv[1]).Process(target=serve_pipe, args=(theirs,)).start()
        send, receive = ours.send_bytes, ours.recv_bytes
    while True:
        send(b"1")
        receive()
        tick()
        pace()
"""


def test_a_step_function_that_leaks_until_the_budget_ends(user):
    # A few hundred steps would do, of the million that a second holds.
    user.write("job.py", LEAK)
    run = user.measure("job.py", "--budget", "2", status=1)
    assert (run["verdict"], run["resource"], run["unit"], run["process"]) == ("leak", "memory", "step", "main")
    assert run["rate"] == pytest.approx(1080, rel=0.05)


def test_ticks_count_units_and_gauges_are_reported(user):
    user.write(
        "job.py",
        counted(
            """
        kept = []

        def run(tick):
            while True:
                kept.append(b"x" * (9000 + len(kept) % 2))
                tick(10)
                pace()

        def gauges():
            return {"kept": len(kept)}
        """,
            steps=4000,
        ),
    )
    run = user.measure("job.py", status=1)
    assert run["rate"] == pytest.approx(905, rel=0.05)
    assert run["gauges"] == {"kept": run["horizon"] / 10}


def test_a_plain_script_that_never_ends_is_rated_per_second(user):
    user.write(
        "job.py",
        """
        import time

        if __name__ == "__main__":
            kept, started = [], time.monotonic()
            while True:
                while len(kept) < 100 * (time.monotonic() - started):
                    kept.append(b"x" * (10_000 + len(kept) % 2))
                time.sleep(0.005)
        """,
    )
    run = user.measure("job.py", "--budget", "6", status=1)
    assert (run["unit"], run["rate"]) == ("second", pytest.approx(1e6, rel=0.15))


@pytest.mark.parametrize("python", [[], ["--python", "3.6"]], ids=["active", "3.6"])
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver", "subprocess"])
def test_counters_reach_every_kind_of_child(user, method, python, shared_cache):
    user.environ["LEAKBISECT_CACHE_DIR"] = str(shared_cache)
    user.write("job.py", counted(WORKER, steps=8000))
    run = user.measure("job.py", *python, "--", method, status=1)
    assert run["process"].startswith("child")
    assert run["rate"] == pytest.approx(200, rel=0.1)
    # Without counters in each process the limit would be hundreds of bytes.
    assert run["detection_limit"] < 50


def test_a_child_without_counters_raises_the_detection_limit(user):
    script = "import subprocess\nchild = subprocess.Popen(['sleep', '300'])\ndef step():\n    pace()\n"
    user.write("job.py", counted(script, steps=1200))
    run = user.measure("job.py")
    assert run["verdict"] == "flat"
    assert run["detection_limit"] > 2**21 / run["horizon"]


def test_leaked_descriptors_and_threads_are_resources_of_their_own(user):
    user.write("job.py", "import os\ndef step():\n    os.dup(1)\n")
    run = user.measure("job.py", status=1)
    assert (run["resource"], run["rate"]) == ("fds", 1)
    user.write("job.py", "import threading\ndef step():\n    threading.Thread(target=threading.Event().wait).start()\n")
    run = user.measure("job.py", status=1)
    assert (run["resource"], run["rate"]) == ("threads", 1)


def test_a_script_that_raises_is_untestable_with_its_own_error(user):
    user.write("job.py", "def step():\n    1 / 0\n")
    done = user.run("run", "job.py", status=125)
    assert "untestable" in done.stdout
    assert 'job.py", line 2' in done.stdout
    assert "ZeroDivisionError" in done.stdout
    assert "leakbisect_runner" not in done.stdout


def test_a_script_block_supplies_the_dependencies(user, index):
    index.publish_history("tiny", "1.0 2.0")
    user.write(
        "job.py", '# /// script\n# dependencies = ["tiny<2"]\n# ///\nfrom tiny import work\ndef step():\n    work()\n'
    )
    assert user.measure("job.py")["packages"] == {"tiny": "1.0"}


def test_evidence_is_reused_until_something_that_matters_changes(user):
    user.write("job.py", counted("import neighbour\ndef step():\n    neighbour.step()\n    pace()"))
    user.write("neighbour.py", CLEAN)
    words = ("job.py", "--python", platform.python_version())
    first = user.measure(*words)["measured"]
    user.write("unrelated.py", LEAK)
    assert user.measure(*words)["measured"] == first
    for change in (["--fresh"], ["--setenv", "MODE=1"], ["--horizon", "5"], ["--", "argument"]):
        assert user.measure(*words, *change)["measured"] != first
    user.write("neighbour.py", LEAK)
    assert user.measure(*words, status=1)["verdict"] == "leak"


def test_results_are_never_reused_as_measurements(user):
    user.write("job.py", CLEAN)
    first = user.measure("job.py")["measured"]
    user.environ["LEAKBISECT_CACHE_DIR"] += "-empty"
    assert user.measure("job.py")["measured"] != first


CORPUS = """
format: 1
cases:
  first:
    environments:
      clean: {requirements: tiny==1.0, expect: flat}
      leaking: {requirements: tiny==1.1, expect: %s}
  needy:
    script: cases/first.py
    system: {command: no-such-program, install: apt-get install no-such-program}
    environments:
      only: {expect: flat}
  second:
    script: cases/first.py
    environments:
      clean: {requirements: tiny==1.0, expect: {max_rate: 10}}
"""


def test_cases_meet_or_fail_their_expectations_and_keep_each_others_rows(user, index):
    index.publish_history("tiny", "1.0 1.1", leaks=["1.1"])
    user.write("cases/first.py", calling("tiny"))
    user.environ["LEAKBISECT_CORPUS"] = str(user.write("envs.yaml", CORPUS % "leak"))
    assert [case["name"] for case in user.json("list")["cases"]] == ["first", "needy", "second"]
    assert "2 of 2 environments as expected" in user.run("run", "first").stdout
    user.run("run", "second")
    table = (user.results / "results.csv").read_text()
    assert [line.partition(",")[0] for line in table.splitlines()] == ["case", "first", "second"]

    user.write("envs.yaml", CORPUS % "[flat, bounded]")
    assert "leaking should be flat or bounded" in user.run("run", "first", status=1).stdout
    failures = user.json("corpus", status=1)["failures"]
    assert list(failures) == ["first", "needy"]
    assert "apt-get install no-such-program" in failures["needy"]
    user.run("corpus", "needy", status=125)

    user.write("envs.yaml", (CORPUS % "leak").replace("max_rate: 10", "max_rate: 1"))
    assert user.measure("second", status=1)["verdict"] == "flat"  # but a leak of 2 B/step would not have shown


def test_old_garbage_that_appears_late_is_not_growth(user):
    user.write(
        "job.py",
        counted(
            """
        import collections, gc

        gc.set_threshold(700, 10, 1 << 30)  # as in a large heap, where full collections are rare
        ring = collections.deque(maxlen=4000)

        def step():
            node = [bytes(1000)]
            node.append(node)
            ring.append(node)
            pace()
        """,
            steps=24_000,
            seconds=6,
        ),
    )
    assert user.measure("job.py")["verdict"] in ("bounded", "flat")


def test_old_garbage_in_a_large_heap_does_not_fool_a_scan(user, index):
    index.publish_history("tiny", "1.0 1.1", leaks=["1.1"])
    user.write(
        "job.py",
        counted(
            """
        import collections, gc, tiny

        ballast, ring = [[] for _ in range(300_000)], collections.deque(maxlen=300)
        gc.set_threshold(100, 2, 1 << 30)

        def step():
            node = [b"x" * (2000 + len(ring))]
            node.append(node)
            ring.append(node)
            tiny.work()
            pace()
        """,
            steps=60_000,
            seconds=3,
        ),
    )
    [window] = user.bisect("tiny", "job.py")["windows"]
    assert (window["last_clean"], window["first_bad"], window["confirmed"]) == ("1.0", "1.1", True)
