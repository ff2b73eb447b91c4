"""Reading or writing NumPy's variable-width strings leaks an HDF5 datatype.

Symptom: a data loader that reads text with astype("T") grows with every read.
Cause: h5py makes a datatype for the strings on each call, and never closes it. Reading with asstr() avoids the leak.
Fix: none yet.
"""

import io
import sys

import h5py

file = h5py.File(io.BytesIO(), "w")
captions = file.create_dataset("captions", data=["a cat on a mat"] * 100, dtype=h5py.string_dtype())
view = captions.asstr() if "--asstr" in sys.argv else captions.astype("T")


def step() -> None:
    view[:32]
