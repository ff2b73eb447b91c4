# /// script
# requires-python = "==3.11.*"
# dependencies = [
#     "cloudpickle==3.1.3", "farama-notifications==0.0.6", "filelock==4.7.0", "fsspec==2026.9.0",
#     "gymnasium==1.4.0", "jinja2==3.1.6", "markupsafe==3.0.4", "mpmath==1.3.0", "networkx==3.6.1", "numpy==2.4.6",
#     "setuptools==84.2.1", "stable-baselines3==2.9.2", "sympy==1.14.0", "torch==2.13.0+cpu",
#     "typing-extensions==4.16.0",
# ]
# ///
"""Runs sb3_buffer.py, below, and prints the resident memory of all its processes. Needs Linux."""

import importlib
import os
import re
import shutil
import signal
import sys
import tempfile
import traceback
from contextlib import suppress
from pathlib import Path

FILES = {}

FILES["sb3_buffer.py"] = '''\
"""stable-baselines3 seems to leak until its replay buffer is full. It does not.

Symptom: SAC and DQN grow steadily from the first step, although the whole buffer was allocated
before training began.
Cause: the buffer is made by `np.zeros`, and the kernel commits each page only when it is first
written. Resident memory climbs until the buffer wraps round; virtual size never moves.
Fix: none is needed. Choose a `buffer_size` that fits in memory.

Observations are tiled to 1,024 floats so that a small buffer is plain to see.
A step is one timestep of one environment.
"""

import argparse
from functools import partial
from typing import Callable

import gymnasium as gym
import numpy as np
from stable_baselines3 import DQN, SAC
from stable_baselines3.common.vec_env import SubprocVecEnv

ALGORITHMS = {"sac": (SAC, "Pendulum-v1"), "dqn": (DQN, "CartPole-v1")}
OBSERVATION = gym.spaces.Box(-np.inf, np.inf, (1024,), np.float32)
WORKERS = 2


def make_env(name: str) -> gym.Env:
    widen = partial(np.resize, new_shape=OBSERVATION.shape)
    return gym.wrappers.TransformObservation(gym.make(name), widen, OBSERVATION)


def run(tick: Callable[..., None]) -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("algorithm", nargs="?", choices=ALGORITHMS, default="sac")
    parser.add_argument("--buffer", type=int, default=4000, help="capacity of the replay buffer, in steps")
    args = parser.parse_args()

    algorithm, name = ALGORITHMS[args.algorithm]
    model = algorithm(
        "MlpPolicy",
        SubprocVecEnv([partial(make_env, name)] * WORKERS),
        buffer_size=args.buffer,
        batch_size=32,
        train_freq=4,
        policy_kwargs={"net_arch": [32]},
        device="cpu",
        seed=0,
    )

    def on_step(_locals: dict, _globals: dict) -> bool:
        tick(WORKERS)
        return True

    model.learn(total_timesteps=10**9, callback=on_step)
'''

ARGUMENTS = ["sac", "--buffer", "4000"]
VARIABLES = ["OMP_NUM_THREADS"]
LENGTH, EVERY = 13_000, 1_300  # steps in all, and between two lines of output


def work():
    importlib.import_module("sb3_buffer").run(tick)


def tick(count=1):
    global done
    done += count
    if done // EVERY > (done - count) // EVERY:
        sample(done, main_pid)
    if done >= LENGTH:
        finish()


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
        print(f"step {position:>10,}: {amount:,.1f} MiB", flush=True)


def finish(exit_status=0):
    tree = processes(main_pid)
    peak = max([*peaks, sum(status["VmHWM"] for status in tree.values())])
    if len(samples) > 1 and not exit_status:
        (start, before), (end, after) = samples[(len(samples) - 1) // 2], samples[-1]
        grown, rate = after - before, (after - before) / (end - start)
        print(f"Growth in the second half of the run: {grown:,.1f} MiB, {rate * 2**20:,.0f} bytes per step")
    print(f"Peak resident memory: {peak / 1024:,.1f} MiB", flush=True)
    shutil.rmtree(folder, ignore_errors=True)
    for pid in list(tree)[1:]:
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL)
    os._exit(exit_status)


if __name__ == "__main__":
    for name in VARIABLES:
        if name not in os.environ:
            print(f"{name} was set when this was measured, and is not set now.", file=sys.stderr)
    __file__ = os.path.abspath(__file__)  # spawned children look for it
    folder, main_pid, samples, peaks, done = Path(tempfile.mkdtemp()), os.getpid(), [], [], 0
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")
    os.chdir(folder)
    sys.path[0], sys.argv = str(folder), [str(folder / "sb3_buffer.py"), *ARGUMENTS]
    try:
        sys.exit(work())
    except BaseException as error:
        if os.getpid() != main_pid:
            raise  # in a child that the script forked
        if isinstance(error, SystemExit) and not error.code:
            finish()
        print(traceback.format_exc(), file=sys.stderr, flush=True)
        finish(1)

# reports/sb3-buffer/environment-reproducer.py is generated by leakbisect; edit a copy.
