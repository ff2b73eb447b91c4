"""Reading a ragged dataset leaks a dtype.

Symptom: a data loader that reads rows of varying length grows with every read.
Cause: h5py makes a dtype for the elements on each read, and takes a reference to it that nothing releases.
Fix: none yet.
"""

import io
import sys

import h5py
import numpy as np

file = h5py.File(io.BytesIO(), "w")
if "--padded" in sys.argv:
    episodes = file.create_dataset("episodes", (1, 100), dtype="f8")
else:
    episodes = file.create_dataset("episodes", (1,), dtype=h5py.special_dtype(vlen=np.dtype("f8")))
episodes[0] = np.ones(100)


def step() -> None:
    episodes[0]
