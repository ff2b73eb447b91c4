"""Replacing DataFrames in a fixed list is no leak.

Symptom: a report of growth while frames are made and dropped.
Cause: the list's twelve slots fill, and then each frame replaces another.
Fix: none is needed.
"""

import itertools

import numpy as np
import pandas as pd

slots = [None] * 12
turn = itertools.cycle(range(12))
rng = np.random.RandomState(0)


def step() -> None:
    slots[next(turn)] = pd.DataFrame({"price": rng.rand(10000), "side": rng.choice(["buy", "sell"], 10000)})
