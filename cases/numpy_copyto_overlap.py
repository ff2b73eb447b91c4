"""copyto between overlapping arrays leaks when where is False.

Symptom: code that mirrors an array in place under a condition grows by that array whenever the condition is false.
Cause: an overlapping source is copied first, and the shortcut for where=False returns without releasing the copy.
Fix: the shortcut releases it (numpy/numpy#31968).
"""

import numpy as np

image = np.ones((16, 16))


def step() -> None:
    np.copyto(image, image[::-1], where=False)
