"""Streaming a long JSON document leaks a prefix for every array in it.

Symptom: a parser chosen for its constant memory grows all the way through the document.
Cause: ijson's C back end builds the path of an array's items when the array opens, and never releases it.
Fix: the path is released once it is on the stack (ICRAR/ijson#28).
"""

import itertools

from ijson.backends import yajl2_c


class EndlessFeed:
    def __init__(self) -> None:
        self.chunks = itertools.chain([b"["], itertools.repeat(b'{"geometry": {"coordinates": [4, 52]}},'))

    def read(self, size: int) -> bytes:
        return next(self.chunks) if size else b""


features = yajl2_c.items(EndlessFeed(), "item")


def step() -> None:
    next(features)
