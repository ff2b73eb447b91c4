"""A cycle through tree_iter's predicate is never collected.

Symptom: an object that keeps an iterator, and lends it a method as is_leaf, is never freed.
Cause: the iterator neither reports the predicate to the garbage collector nor clears it.
Fix: it does both.
"""

import optree


class Rollout:
    def __init__(self) -> None:
        self.observations = {"camera": bytearray(4096), "joints": [0.0, 0.0]}
        self.leaves = optree.tree_iter(self.observations, is_leaf=self.is_reading)

    def is_reading(self, node: object) -> bool:
        return isinstance(node, list)


def step() -> None:
    next(Rollout().leaves)
