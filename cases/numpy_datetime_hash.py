"""Hashing a datetime64 leaks.

Symptom: a program that uses timestamps as keys of a dict grows with every look-up.
Cause: the hash function makes a dtype to read the unit from, and never releases it.
Fix: it reads the unit from the scalar itself (numpy/numpy#29411).
"""

import numpy as np

day = np.datetime64("2024-03-01")
prices = {day: 1.5}


def step() -> None:
    prices.get(day)
