# /// script
# requires-python = "==3.8.*"
# dependencies = [
#     "absl-py==0.11.0", "aiohttp==3.7.3", "aiohttp-cors==0.7.0", "aioredis==1.3.1", "astunparse==1.6.3",
#     "async-timeout==3.0.1", "attrs==20.3.0", "beautifulsoup4==4.9.3", "blessings==1.7", "cachetools==4.1.1",
#     "certifi==2020.11.8", "chardet==3.0.4", "click==7.1.2", "cloudpickle==1.6.0", "colorama==0.4.4",
#     "colorful==0.5.4", "decorator==4.4.2", "dm-tree==0.1.5", "filelock==3.0.12", "future==0.18.2", "gast==0.3.3",
#     "google==3.0.0", "google-api-core==1.23.0", "google-auth==1.23.0", "google-auth-oauthlib==0.4.2",
#     "google-pasta==0.2.0", "googleapis-common-protos==1.52.0", "gpustat==0.6.0", "grpcio==1.33.2", "gym==0.17.3",
#     "h5py==2.10.0", "hiredis==1.1.0", "idna==2.10", "jsonschema==3.2.0", "keras-preprocessing==1.1.2",
#     "lz4==3.1.1", "markdown==3.3.3", "msgpack==1.0.0", "multidict==5.0.2", "numpy==1.18.5",
#     "nvidia-ml-py3==7.352.0", "oauthlib==3.1.0", "opencensus==0.7.11", "opencensus-context==0.1.2",
#     "opencv-python-headless==4.2.0.34", "opt-einsum==3.3.0", "pandas==1.1.4", "pillow==8.0.1",
#     "prometheus-client==0.9.0", "protobuf==3.14.0", "psutil==5.7.3", "py-spy==0.3.3", "pyasn1==0.4.8",
#     "pyasn1-modules==0.2.8", "pyglet==1.5.0", "pyrsistent==0.17.3", "python-dateutil==2.8.1", "pytz==2020.4",
#     "pyyaml==5.3.1", "ray==1.0.1", "redis==3.4.1", "requests==2.25.0", "requests-oauthlib==1.3.0", "rsa==4.6",
#     "scipy==1.4.1", "setuptools==50.3.2", "six==1.15.0", "soupsieve==2.0.1", "tabulate==0.8.7",
#     "tensorboard==2.4.0", "tensorboard-plugin-wit==1.7.0", "tensorboardx==2.1", "tensorflow-cpu==2.3.0",
#     "tensorflow-estimator==2.3.0", "tensorflow-probability==0.11.1", "termcolor==1.1.0",
#     "typing-extensions==3.7.4.3", "urllib3==1.26.2", "werkzeug==1.0.1", "wheel==0.35.1", "wrapt==1.12.1",
#     "yarl==1.6.3",
# ]
# ///
"""Runs sac_buffer.py, below, and prints the resident memory of all its processes. Needs Linux."""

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

FILES["sac_buffer.py"] = '''\
"""RLlib's SAC seems to leak where PPO does not. It is filling its replay buffer.

Symptom: SAC on Pendulum grows linearly for hours while PPO stays flat
(https://github.com/ray-project/ray/issues/10530).
Cause: SAC keeps its last million steps by default, at about 3.4 kB each. PPO keeps none.
Fix: none is needed. Growth stops at `buffer_size`, so choose one that fits in memory.

A second reporter used offline input, and its off-policy estimators came under suspicion.
`offline` tries that, on episodes of a random policy recorded here in place of their data.

`--framework tf2` does leak, by about 1.3 kB per step however small the buffer. Eager TensorFlow
caches a tensor for every distinct Python scalar that it converts and never evicts one, and the
policy passes it the timestep, a new integer on every step. Graph mode (`tf`) has no such growth.

The networks are smaller than the defaults, for speed. A step is one timestep sampled or read.
"""

import argparse
import tempfile
from typing import Callable

import ray
from ray.rllib.agents.ppo import PPOTrainer
from ray.rllib.agents.sac import SACTrainer

ENV = "Pendulum-v0"
NETWORK = {"fcnet_hiddens": [32]}

parser = argparse.ArgumentParser()
parser.add_argument("mode", nargs="?", choices=["sac", "ppo", "offline"], default="sac")
parser.add_argument("--buffer", type=int, default=1000000, help="capacity of the replay buffer, in steps")
parser.add_argument("--estimators", choices=["on", "off"], default="on", help="for offline input")
parser.add_argument("--framework", choices=["tf", "tf2"], default="tf")
args = parser.parse_args()

COMMON = {"framework": args.framework, "num_workers": 0, "seed": 0, "min_iter_time_s": 0}


def ppo(**config: object) -> PPOTrainer:
    sizes = {"model": NETWORK, "train_batch_size": 200, "num_sgd_iter": 3}
    return PPOTrainer(env=ENV, config={**COMMON, **sizes, **config})


def sac(**config: object) -> SACTrainer:
    sizes = {
        "Q_model": NETWORK,
        "policy_model": NETWORK,
        "buffer_size": args.buffer,
        "learning_starts": 100,
        "train_batch_size": 32,
        "timesteps_per_iteration": 20,
    }
    return SACTrainer(env=ENV, config={**COMMON, **sizes, **config})


def offline() -> SACTrainer:
    folder = tempfile.mkdtemp()
    recorder = ppo(output=folder, batch_mode="complete_episodes", lr=0.0)
    for _ in range(10):
        recorder.train()
    recorder.stop()
    return sac(input=folder, input_evaluation=["is", "wis"] if args.estimators == "on" else [])


def run(tick: Callable[..., None]) -> None:
    ray.init(_node_ip_address="127.0.0.1", num_cpus=1, object_store_memory=100 * 2**20, include_dashboard=False)
    trainer = {"sac": sac, "ppo": ppo, "offline": offline}[args.mode]()
    reported = 0
    while True:
        total = trainer.train()["timesteps_total"]
        tick(total - reported)
        reported = total
'''

ARGUMENTS = ["sac", "--buffer", "200", "--framework", "tf2"]
VARIABLES = ["OMP_NUM_THREADS", "RAY_USAGE_STATS_ENABLED"]
LENGTH, EVERY = 2_400, 240  # steps in all, and between two lines of output


def work():
    importlib.import_module("sac_buffer").run(tick)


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
    sys.path[0], sys.argv = str(folder), [str(folder / "sac_buffer.py"), *ARGUMENTS]
    try:
        sys.exit(work())
    except BaseException as error:
        if os.getpid() != main_pid:
            raise  # in a child that the script forked
        if isinstance(error, SystemExit) and not error.code:
            finish()
        print(traceback.format_exc(), file=sys.stderr, flush=True)
        finish(1)

# reports/sac-buffer/environment-reproducer.py is generated by leakbisect; edit a copy.
