"""Pool workers leak every array that they send back, and restarts keep that in bounds.

Symptom: on numpy 1.16.0, a multiprocessing pool that returns arrays grows without end
(https://github.com/numpy/numpy/issues/12865).
Cause: pickling an array never releases it (see pipe_pickle.py).
Fix: numpy 1.16.1. `--tasks N` is the usual workaround, which replaces a worker after N tasks.

A step is one task.
"""

import argparse
import multiprocessing
from typing import Callable

import numpy as np

parser = argparse.ArgumentParser()
parser.add_argument("--tasks", type=int, help="tasks after which a worker is replaced")


def ramp(length: int) -> np.ndarray:
    return np.arange(length, dtype=float)


def run(tick: Callable[..., None]) -> None:
    pool = multiprocessing.Pool(2, maxtasksperchild=parser.parse_args().tasks)
    while True:
        pool.apply(ramp, (1000,))
        tick()
