"""Writing an HDF5 attribute leaks.

Symptom: a job that rewrites a small file grows by about 250 bytes each time.
Cause: h5py 3.15.0 keeps memory for each attribute that it writes.
Fix: h5py 3.16.0.
"""

import os
import tempfile

import h5py

path = os.path.join(tempfile.mkdtemp(), "run.h5")


def step() -> None:
    with h5py.File(path, "w") as store:
        store.attrs["epoch"] = 3
