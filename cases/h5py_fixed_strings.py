"""Reading variable-length strings at a fixed width leaks every string.

Symptom: a data loader that reads text as a bytes dtype such as "S64" grows by all the text that it reads.
Cause: h5py copies each string that HDF5 allocated into the array, and never frees it.
Fix: none yet.
"""

import io
import sys

import h5py
import numpy as np

file = h5py.File(io.BytesIO(), "w")
captions = file.create_dataset("captions", (32,), dtype=h5py.special_dtype(vlen=bytes))
captions[:] = b"a cat on a mat in front of a red door"
batch = np.empty(32, "S64")


def step() -> None:
    if "--convert-later" in sys.argv:
        batch[:] = captions[:]
    else:
        captions.read_direct(batch)  # as does captions.astype("S64")[:]
