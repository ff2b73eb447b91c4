"""The processes that a workload starts are measured too."""

import sys

import pytest

from support.workloads import counted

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
    script = """
        import subprocess, sys
        words = [sys.executable, "-S", "-c", "kept = b'x' * 2**21; print(flush=True); input()"]
        child = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        child.stdout.readline()

        def step():
            pace()
    """
    user.write("job.py", counted(script, steps=1200))
    run = user.measure("job.py", status=125)
    assert "no growth stood out, but a leak of up to" in run["reason"]
    assert run["detection_limit"] > 2**21 / run["horizon"]


@pytest.mark.skipif(sys.platform != "linux", reason="it switches off what only Linux has")
def test_psutil_alone_finds_a_leak_in_a_daemon_and_says_what_it_cannot_see(user):
    user.environ["_LEAKBISECT_WITHOUT"] = "namespaces,proc"
    user.write(
        "daemon.py",
        counted(
            """
        import os

        (asked, ask), (answered, answer), kept = os.pipe(), os.pipe(), []
        if os.fork() == 0:
            os.setsid()
            if os.fork():
                os._exit(0)
            while os.read(asked, 1):
                kept.append(b"x" * 20_000)
                os.write(answer, b".")
        os.wait()

        def step():
            os.write(ask, b".")
            os.read(answered, 1)
            pace()
        """,
            steps=4000,
        ),
    )
    done = user.run("run", "daemon.py", "--max-memory", "600M", status=1)
    assert "child" in done.stdout
    assert "No Linux namespaces" in done.stderr
    assert "No /proc" in done.stderr
