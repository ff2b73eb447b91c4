# /// script
# requires-python = "==3.7.*"
# dependencies = [
#     "absl-py==0.9.0", "astor==0.8.1", "cloudpickle==1.3.0", "cycler==0.10.0", "future==0.18.2", "gast==0.3.3",
#     "google-pasta==0.1.8", "grpcio==1.27.2", "gym==0.16.0", "h5py==2.10.0", "intel-tensorflow==1.14.0",
#     "joblib==0.14.1", "keras-applications==1.0.8", "keras-preprocessing==1.1.0", "kiwisolver==1.1.0",
#     "markdown==3.2.1", "matplotlib==3.1.3", "numpy==1.18.1", "opencv-python==4.2.0.32", "pandas==1.0.1",
#     "pillow==7.0.0", "pip==19.3.1", "protobuf==3.11.3", "pyglet==1.5.0", "pyparsing==2.4.6",
#     "python-dateutil==2.8.1", "pytz==2019.3", "scipy==1.4.1", "setuptools==45.2.0", "six==1.14.0",
#     "stable-baselines==2.9.0", "tensorboard==1.14.0", "tensorflow==1.14.0", "tensorflow-estimator==1.14.0",
#     "termcolor==1.1.0", "werkzeug==1.0.0", "wheel==0.34.2", "wrapt==1.12.0",
# ]
# ///
"""Runs conda_tf.py, below, and prints the resident memory of all its processes. Needs Linux."""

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

FILES["conda_tf.py"] = '''\
"""DQN keeps growing after its replay buffer is full, but only on some builds of TensorFlow.

Symptom: stable-baselines DQN on CartPole levels off with pip's TensorFlow 1.14 and keeps
growing with conda's (https://github.com/hill-a/stable-baselines/issues/716).
Cause: Anaconda's default build used MKL-DNN, whose AddN kernel leaks on every training step;
mkl_add_n.py is the minimal form. The report never found the difference, so that it met this
very bug is an inference.
Fix: a build without MKL (PyPI's or conda-forge's), or `TF_DISABLE_MKL=1`.

Intel's MKL wheel stands in for Anaconda's build. It imports `tensorflow.contrib.cloud` without
shipping it, so that unused module is stubbed. A step is one environment step.
"""

import argparse
import sys
import types
from typing import Callable, Dict

sys.modules["tensorflow.contrib.cloud"] = types.ModuleType("tensorflow.contrib.cloud")

from stable_baselines import DQN  # noqa: E402

parser = argparse.ArgumentParser()
parser.add_argument("--buffer", type=int, default=2500, help="capacity of the replay buffer, in steps")
args = parser.parse_args()

model = DQN("MlpPolicy", "CartPole-v1", buffer_size=args.buffer, batch_size=256, learning_starts=256, seed=0)


def run(tick: Callable[..., None]) -> None:
    def on_step(_locals: dict, _globals: dict) -> bool:
        tick()
        return True

    model.learn(total_timesteps=10**9, callback=on_step)


def gauges() -> Dict[str, int]:
    return {"buffer length": len(model.replay_buffer)}
'''

VARIABLES = ["OMP_NUM_THREADS", "KMP_BLOCKTIME"]
LENGTH, EVERY = 8_100, 810  # steps in all, and between two lines of output


def work():
    importlib.import_module("conda_tf").run(tick)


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
    sys.path[0], sys.argv = str(folder), [str(folder / "conda_tf.py")]
    try:
        sys.exit(work())
    except BaseException as error:
        if os.getpid() != main_pid:
            raise  # in a child that the script forked
        if isinstance(error, SystemExit) and not error.code:
            finish()
        print(traceback.format_exc(), file=sys.stderr, flush=True)
        finish(1)

# reports/conda-tf/environment-reproducer.py is generated by leakbisect; edit a copy.
