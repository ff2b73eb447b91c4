"""A tofile that fails leaves a descriptor open.

Symptom: a job that skips the arrays that it cannot write ends with "Too many open files".
Cause: tofile writes through a duplicate of the file's descriptor, and closes that only after a success.
Fix: the duplicate is closed either way (numpy/numpy#17598).
"""

import contextlib
import os

import numpy as np

labels = np.array(["cat", None], dtype=object)  # objects cannot be written in binary


def step() -> None:
    with open(os.devnull, "wb") as file, contextlib.suppress(OSError):
        labels.tofile(file)
