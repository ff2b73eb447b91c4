"""Asking for the access settings of external links leaks a property list.

Symptom: a program that uses h5py's low-level API grows with every call of get_elink_fapl().
Cause: HDF5 returns a copy that does not count as the application's, so h5py takes it as invalid and never closes it.
Fix: none yet.
"""

import sys

from h5py import h5p

links = h5p.create(h5p.LINK_ACCESS)
links.set_elink_fapl(h5p.create(h5p.FILE_ACCESS))
links.set_elink_prefix(b"shards")


def step() -> None:
    if "--prefix" in sys.argv:
        links.get_elink_prefix()
    else:
        links.get_elink_fapl()
