"""Eager TensorFlow keeps a tensor for every distinct Python number that it is given.

Symptom: RLlib 1.0.1's SAC with `framework="tf2"` goes on growing long after its replay buffer is
full (see sac_buffer.py). Its policy hands TensorFlow the timestep, a new integer on every step.
Cause: converting a Python scalar goes through a cache of tensors that never evicts one.
Fix: pass a numpy value or a tensor, or use graph mode. `--same` repeats one number, as a control.
"""

import itertools
import sys

import tensorflow as tf

timesteps = itertools.repeat(1) if "--same" in sys.argv else itertools.count()
timestep = tf.Variable(0, dtype=tf.int64)


def step() -> None:
    timestep.assign(next(timesteps))
