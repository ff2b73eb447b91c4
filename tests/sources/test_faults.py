"""Workloads that crash or hang end in bounded time, with the right verdict and the cause."""

import sys

import pytest

from support.faulty import cause

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="most causes are read from /proc")


MIDWAY = (
    "import ctypes, itertools, os, signal, time\ncount = itertools.count()\ndef step():\n    if next(count) == 300: {}"
)
DEAD_CHILD = """
    import multiprocessing, os, signal
    ours, theirs = multiprocessing.Pipe()
    if os.fork() == 0:
        os.kill(os.getpid(), signal.SIGSEGV)
    os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)  # dead by the first step, and not reaped
    def step(): {}
"""
FAULTS = {
    "segfault": (MIDWAY.format("ctypes.string_at(0)"), "signal 11"),
    "exit": (MIDWAY.format("os._exit(0)"), "exited with status 0"),
    "exit of a script": ("import os\nos._exit(3)", "exited with status 3"),
    "standard input": (MIDWAY.format("input()"), "EOFError"),
    "exception": (MIDWAY.format("raise KeyError('midway')"), "KeyError: 'midway'"),
    "dead child, awaited": (DEAD_CHILD.format("ours.recv()"), "child 1 was killed by signal 11"),
    "dead child, unnoticed": (DEAD_CHILD.format("pass"), "child 1 was killed by signal 11"),
}
HANGS = {
    "set-up": ("import time\ntime.sleep(300)\ndef step(): pass", "set-up or the first step took over 5 s"),
    "step, deaf to signals": (
        MIDWAY.format("signal.signal(signal.SIGTERM, signal.SIG_IGN), ctypes.PyDLL(None).sleep(300)"),
        "a step took over 5 s",
    ),
    "script": ("import threading\nthreading.Event().wait()", "it hangs"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_crash_is_never_clean_and_its_cause_is_named(user, fault):
    script, expected = FAULTS[fault]
    assert expected in cause(user, script)


@pytest.mark.parametrize("hang", HANGS)
def test_a_hang_ends_at_the_timeout(user, hang):
    script, expected = HANGS[hang]
    reason = cause(user, script, "--timeout", "5")
    assert expected in reason
    assert "--timeout" in reason


def test_a_script_that_works_only_in_a_thread_does_not_hang(user):
    script = """
        import threading, time
        def work():
            while True:
                time.sleep(0.01)
        threading.Thread(target=work).start()
    """
    user.write("threaded.py", script)
    assert user.measure("threaded.py", "--budget", "2")["verdict"] == "flat"
