# /// script
# requires-python = "==3.11.*"
# dependencies = [
#     "cloudpickle==3.1.1", "decorator==5.2.1", "farama-notifications==0.0.4", "gymnasium==1.1.1",
#     "imageio==2.37.0", "imageio-ffmpeg==0.6.0", "moviepy==2.1.2", "numpy==2.2.3", "pillow==10.4.0",
#     "proglog==0.1.10", "python-dotenv==1.0.1", "setuptools==75.8.2", "tqdm==4.67.1", "typing-extensions==4.12.2",
# ]
# ///
"""Runs gymnasium_record_video.py, below, and prints the resident memory of all its processes. Needs Linux."""

import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from pathlib import Path

FILES = {}

FILES["gymnasium_record_video.py"] = '''\
"""RecordVideo keeps the frames of the episodes that it has saved.

Symptom: an evaluation that records every episode grows by each one's frames.
Cause: the frames go to a MoviePy clip, which is part of a reference cycle, so they wait for a full collection.
Fix: the wrapper collects garbage after each video (Farama-Foundation/Gymnasium#1378).

A collection between samples would hide this growth, so releases are compared by their peak.
"""

import gymnasium
import numpy as np
from gymnasium.wrappers import RecordVideo

env = gymnasium.make("CartPole-v1", render_mode="rgb_array")
env.unwrapped.render = lambda: np.ones((128, 128, 3), dtype=np.uint8)  # small frames, without pygame
env = RecordVideo(env, "videos", episode_trigger=lambda episode: True, disable_logger=True)

for _ in range(40):
    observation, _ = env.reset()
    done = False
    while not done:
        action = int(observation[2] + observation[3] > 0)  # keeps the pole up
        observation, _, terminated, truncated, _ = env.step(action)
        done = terminated or truncated
env.close()
'''

LENGTH, EVERY = 130, 1.3  # seconds in all, and between two lines of output
MOST = 1239  # MiB at which it is stopped early


def work():
    script, started, shown = subprocess.Popen([sys.executable, *sys.argv]), time.monotonic(), 0
    while script.poll() is None:
        seconds = time.monotonic() - started
        sample(seconds, script.pid, show=seconds // EVERY > shown)
        shown = seconds // EVERY
        if seconds >= LENGTH or samples[-1][1] > MOST:
            return
        time.sleep(0.05)
    del samples[len(samples) * 9 // 10 - 1 :]  # it frees memory as it ends
    peaks.append(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
    sys.exit(script.returncode)


def processes(root):
    """What /proc says of a process and of each descendant, by pid."""
    found = {}
    # From the root on, so that parents come first even where pids have wrapped.
    for pid in sorted(map(int, filter(str.isdigit, os.listdir("/proc"))), key=lambda pid: (pid < root, pid)):
        with suppress(OSError, KeyError):
            text = Path(f"/proc/{pid}/status").read_text("latin-1")
            status = {name: int(number) for name, number in re.findall(r"(?m)^(\w+):\s+(\d+)", text)}
            for name in "RssAnon", "VmHWM":  # gVisor and old kernels lack them
                status.setdefault(name, status.get("VmRSS", 0))
            if pid == root or status["PPid"] in found:
                found[pid] = status
    return found


def sample(position, root, show=True):
    tree = processes(root).values()
    amount = sum(status.get(name, 0) for status in tree for name in ("RssAnon", "RssShmem", "VmSwap")) / 1024
    samples.append((position, amount))
    peaks.append(sum(status["VmHWM"] for status in tree))
    if show:
        print(f"{position:6.1f} s: {amount:,.1f} MiB", flush=True)


def finish(exit_status=0):
    tree = processes(main_pid)
    peak = max([*peaks, sum(status["VmHWM"] for status in tree.values())])
    if len(samples) > 1 and not exit_status:
        (start, before), (end, after) = samples[(len(samples) - 1) // 2], samples[-1]
        grown, rate = after - before, (after - before) / (end - start)
        print(f"Growth in the second half of the run: {grown:,.1f} MiB, {rate * 2**20:,.0f} bytes per second")
    print(f"Peak resident memory: {peak / 1024:,.1f} MiB", flush=True)
    shutil.rmtree(folder, ignore_errors=True)
    for pid in list(tree)[1:]:
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL)
    os._exit(exit_status)


if __name__ == "__main__":
    __file__ = os.path.abspath(__file__)  # spawned children look for it
    folder, main_pid, samples, peaks, done = Path(tempfile.mkdtemp()), os.getpid(), [], [], 0
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")
    os.chdir(folder)
    sys.path[0], sys.argv = str(folder), [str(folder / "gymnasium_record_video.py")]
    try:
        sys.exit(work())
    except BaseException as error:
        if os.getpid() != main_pid:
            raise  # in a child that the script forked
        if isinstance(error, SystemExit) and not error.code:
            finish()
        print(traceback.format_exc(), file=sys.stderr, flush=True)
        finish(1)

# reports/gymnasium-record-video/gymnasium.peak-reproducer.py is generated by leakbisect; edit a copy.
