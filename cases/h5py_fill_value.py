"""Asking a dataset of strings for its fill value leaks the string.

Symptom: a program grows with every use of Dataset.fillvalue on variable-length strings.
Cause: HDF5 allocates the string for the caller, and h5py copies it without freeing it.
Fix: none yet.
"""

import io
import sys

import h5py

file = h5py.File(io.BytesIO(), "w")
if "--numbers" in sys.argv:
    labels = file.create_dataset("labels", (10,), dtype="i4", fillvalue=-1)
else:
    labels = file.create_dataset("labels", (10,), dtype=h5py.string_dtype(), fillvalue=b"not labelled yet")


def step() -> None:
    assert labels.fillvalue
