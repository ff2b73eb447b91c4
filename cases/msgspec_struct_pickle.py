"""Pickling a Struct keeps the values of its fields.

Symptom: a process that sends structs to its workers grows by all that it has sent.
Cause: Struct.__reduce__ packs the values into a tuple, and never releases its own reference to that tuple.
Fix: the reference is released (jcrist/msgspec#117).
"""

import pickle

import msgspec


class Job(msgspec.Struct):
    name: str
    payload: bytes


def step() -> None:
    pickle.dumps(Job("resize", bytes(500)))
