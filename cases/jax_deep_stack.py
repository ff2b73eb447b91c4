"""Using JAX from deep in the call stack keeps the callers' frames, and all that they hold.

Symptom: a deeply recursive program grows by its local variables each time it runs.
Cause: jaxlib records a traceback of at most 512 frames, and does not release the frame at which it stops.
Fix: that frame is released too (jax-ml/jax#30930).
"""

import jax
import numpy as np


def descend(depth: int) -> None:
    if depth:
        descend(depth - 1)
    else:
        jax.device_put(np.ones(4, dtype=np.float32))


def step() -> None:
    descend(600)
