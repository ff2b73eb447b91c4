"""A DataLoader's workers seem to leak. They are copying the data set, page by page.

Symptom: with `num_workers` above 0, the machine's memory falls all through an epoch, though no process grows
(https://github.com/pytorch/pytorch/issues/13246).
Cause: forked workers share the parent's pages until they write to them, and reading a Python object writes to its
reference count.
Fix: keep the items in one numpy array, which has one reference count. `array` does that.

A step is one batch.
"""

import sys

import numpy as np
from torch.utils.data import DataLoader, Dataset


class Paths(Dataset):
    def __init__(self, count: int, as_array: bool) -> None:
        paths = (f"images/train/{number:012d}.jpg" for number in range(count))
        self.paths = np.fromiter(paths, "S29", count) if as_array else list(paths)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> int:
        return len(self.paths[index])


paths = Paths(5_000_000, as_array="array" in sys.argv)
order = np.random.default_rng(0).permutation(len(paths))
batches = iter(DataLoader(paths, batch_size=4, sampler=order, num_workers=2))


def step() -> None:
    next(batches)
