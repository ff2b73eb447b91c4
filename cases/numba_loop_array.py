"""A compiled loop leaks the arrays that it makes.

Symptom: a jitted function grows by one array for every turn of its loop but the last.
Cause: the compiler zeroes a variable where it is first assigned. Inside a loop, that forgets the
array of the turn before without releasing it.
Fix: the variable is no longer zeroed there (numba/numba#4183).
"""

import numba
import numpy as np


@numba.njit
def last_copy(state: np.ndarray, turns: int) -> np.ndarray:
    for _ in range(turns):
        snapshot = state.copy()
    return snapshot


state = np.ones(100)
last_copy(state, 1)


def step() -> None:
    last_copy(state, 5)
