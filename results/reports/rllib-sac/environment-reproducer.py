# /// script
# requires-python = "==3.11.*"
# dependencies = [
#     "absl-py==2.5.1", "annotated-types==0.8.0", "attrs==26.1.0", "certifi==2026.10.19.post1",
#     "charset-normalizer==3.5.3", "click==8.5.1", "cloudpickle==3.1.3", "dm-tree==0.1.10",
#     "farama-notifications==0.0.6", "filelock==4.7.0", "fsspec==2026.9.0", "gymnasium==1.2.2", "idna==3.22",
#     "jinja2==3.1.6", "jsonschema==4.26.0", "jsonschema-specifications==2025.9.1", "lz4==4.4.5",
#     "markupsafe==3.0.4", "mpmath==1.3.0", "msgpack==1.2.4", "networkx==3.6.1", "numpy==2.4.6",
#     "ormsgpack==1.13.1", "packaging==26.4", "pandas==3.1.2", "protobuf==7.37.1", "pyarrow==27.0.0",
#     "pydantic==2.14.4", "pydantic-core==2.50.5", "python-dateutil==4.0.0", "pyyaml==6.0.5", "ray==2.61.0",
#     "referencing==0.37.0", "requests==2.34.2", "rpds-py==2026.9.1", "scipy==1.17.1", "setuptools==84.2.1",
#     "sympy==1.14.0", "tensorboardx==2.6.5", "torch==2.13.0+cpu", "typing-extensions==4.16.0",
#     "typing-inspection==0.4.5", "tzdata==2026.6", "urllib3==2.8.1", "wrapt==2.5.2",
# ]
# ///
"""Runs rllib_sac.py, below, and prints the resident memory of all its processes. Needs Linux."""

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

FILES["rllib_sac.py"] = '''\
"""Does today's RLlib SAC stop growing once its replay buffer is full?

Symptom: SAC on Pendulum grows from the first step, as it did in ray 1.0 (see sac_buffer.py).
Cause: the episode replay buffer is filling; it holds a million steps by default.
Fix: choose a `capacity` that fits in memory. Growth long after that is not the buffer's.

The networks are smaller than the defaults, for speed. A step is one timestep sampled.
"""

import argparse
from typing import Callable, Dict

import ray
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

parser = argparse.ArgumentParser()
parser.add_argument("--buffer", type=int, default=1000, help="capacity of the replay buffer, in steps")
args = parser.parse_args()

ray.init(_node_ip_address="127.0.0.1", num_cpus=1, object_store_memory=100 * 2**20, include_dashboard=False)
algorithm = (
    SACConfig()
    .environment("Pendulum-v1")
    .env_runners(num_env_runners=0, rollout_fragment_length=10)
    .rl_module(model_config=DefaultModelConfig(fcnet_hiddens=[32]))
    .training(
        replay_buffer_config={"capacity": args.buffer},
        num_steps_sampled_before_learning_starts=100,
        train_batch_size_per_learner=32,
    )
    .reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=20)
    .debugging(seed=0)
    .build_algo()
)


def run(tick: Callable[..., None]) -> None:
    reported = 0
    while True:
        total = int(algorithm.train()["num_env_steps_sampled_lifetime"])
        tick(total - reported)
        reported = total


def gauges() -> Dict[str, int]:
    return {"buffer length": algorithm.local_replay_buffer.get_num_timesteps()}
'''

ARGUMENTS = ["--buffer", "1000"]
VARIABLES = ["OMP_NUM_THREADS", "RAY_USAGE_STATS_ENABLED"]
LENGTH, EVERY = 12_000, 1_200  # steps in all, and between two lines of output


def work():
    importlib.import_module("rllib_sac").run(tick)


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
    sys.path[0], sys.argv = str(folder), [str(folder / "rllib_sac.py"), *ARGUMENTS]
    try:
        sys.exit(work())
    except BaseException as error:
        if os.getpid() != main_pid:
            raise  # in a child that the script forked
        if isinstance(error, SystemExit) and not error.code:
            finish()
        print(traceback.format_exc(), file=sys.stderr, flush=True)
        finish(1)

# reports/rllib-sac/environment-reproducer.py is generated by leakbisect; edit a copy.
