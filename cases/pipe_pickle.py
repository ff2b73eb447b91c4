"""A worker that sends arrays through a pipe keeps every one of them.

Symptom: the workers of stable-baselines' SubprocVecEnv grow by one observation per step.
Cause: numpy 1.16.0 keeps a reference to each array that is pickled with protocols 0-4.
Fix: numpy 1.16.1 (numpy/numpy#12748).
"""

import multiprocessing
from multiprocessing.connection import Connection

import numpy as np


def send_observations(pipe: Connection) -> None:
    while True:
        pipe.send(np.ones((64, 64, 8), dtype=np.uint8))
        pipe.recv()


trainer_end, worker_end = multiprocessing.Pipe()
context = multiprocessing.get_context("fork")
context.Process(target=send_observations, args=(worker_end,), name="sender", daemon=True).start()


def step() -> None:
    trainer_end.recv()
    trainer_end.send("next")
