"""Opening a file with the split driver leaks.

Symptom: a job that keeps metadata and raw data in separate files grows with every file that it opens.
Cause: HDF5 makes property lists for the member files when the driver is chosen, and never closes them.
Fix: none yet.
"""

import os
import sys
import tempfile

import h5py

folder = tempfile.TemporaryDirectory()
path = os.path.join(folder.name, "run")
driver = None if "--one-file" in sys.argv else "split"
h5py.File(path, "w", driver=driver).close()


def step() -> None:
    h5py.File(path, "r", driver=driver).close()
