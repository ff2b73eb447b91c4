"""Setting an iterator's multi_index keeps the indices.

Symptom: code that jumps about a large array with nditer grows slowly. Small indices, which Python shares, hide it.
Cause: the setter takes a reference to each index, and releases it only after an error.
Fix: it is always released (numpy/numpy#19396).
"""

import random

import numpy as np

cursor = np.nditer(np.zeros((1000, 1000)), flags=["multi_index"])


def step() -> None:
    cursor.multi_index = (random.randrange(500, 1000), random.randrange(500, 1000))
