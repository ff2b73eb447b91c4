"""A reduction keeps the array that it is given as out.

Symptom: code that sums into a new output array each time grows by that array.
Cause: reduce, accumulate and reduceat take a reference to out and never release it.
Fix: numpy/numpy#29358 puts the missing release back.
"""

import numpy as np

batch = np.ones((4, 128))


def step() -> None:
    np.sum(batch, axis=0, out=np.empty(128))
