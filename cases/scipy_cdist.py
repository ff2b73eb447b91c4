"""cdist keeps the arrays that it is given.

Symptom: a loop that computes distances between fresh batches grows by both batches.
Cause: the pybind11 wrapper borrows a reference that it already owns, so one is never released.
Fix: scipy/scipy#14384.
"""

import numpy as np
from scipy.spatial.distance import cdist


def step() -> None:
    cdist(np.ones((4, 32)), np.zeros((4, 32)))
