# /// script
# requires-python = "==3.11.*"
# dependencies = [
#     "filelock==4.7.0", "fsspec==2026.9.0", "jinja2==3.1.6", "markupsafe==3.0.4", "mpmath==1.3.0",
#     "networkx==3.6.1", "numpy==2.4.6", "setuptools==84.2.1", "sympy==1.14.0", "torch==2.13.0+cpu",
#     "typing-extensions==4.16.0",
# ]
# ///
"""Runs not_loader_copies.py, below, and prints the resident memory of all its processes. Needs Linux."""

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

FILES["not_loader_copies.py"] = '''\
"""A DataLoader's workers seem to leak. They are copying the data set, page by page.

Symptom: with `num_workers` above 0, the machine's memory falls all through an epoch, though no process grows
(https://github.com/pytorch/pytorch/issues/13246).
Cause: forked workers share the parent's pages until they write to them, and reading a Python object writes to its
reference count.
Fix: keep the items in one numpy array, which has one reference count. `array` does that.

A step is one batch.
"""

import sys

import numpy as np
from torch.utils.data import DataLoader, Dataset


class Paths(Dataset):
    def __init__(self, count: int, as_array: bool) -> None:
        paths = (f"images/train/{number:012d}.jpg" for number in range(count))
        self.paths = np.fromiter(paths, "S29", count) if as_array else list(paths)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> int:
        return len(self.paths[index])


paths = Paths(5_000_000, as_array="array" in sys.argv)
order = np.random.default_rng(0).permutation(len(paths))
batches = iter(DataLoader(paths, batch_size=4, sampler=order, num_workers=2))


def step() -> None:
    next(batches)
'''

VARIABLES = ["OMP_NUM_THREADS"]
LENGTH, EVERY = 16_000, 1_600  # steps in all, and between two lines of output


def work():
    step = importlib.import_module("not_loader_copies").step
    while True:
        step()
        tick()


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
    sys.path[0], sys.argv = str(folder), [str(folder / "not_loader_copies.py")]
    try:
        sys.exit(work())
    except BaseException as error:
        if os.getpid() != main_pid:
            raise  # in a child that the script forked
        if isinstance(error, SystemExit) and not error.code:
            finish()
        print(traceback.format_exc(), file=sys.stderr, flush=True)
        finish(1)

# reports/not-loader-copies/environment-reproducer.py is generated by leakbisect; edit a copy.
