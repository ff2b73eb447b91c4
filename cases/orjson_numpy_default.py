"""A numpy array that orjson hands to `default` is never freed.

Symptom: with OPT_SERIALIZE_NUMPY, every array of strings that is dumped stays in memory.
Cause: on meeting a dtype that it does not support, orjson keeps the array's interface capsule, which holds the array.
Fix: the capsule is released on that path (ijl/orjson#422).
"""

import numpy as np
import orjson


def step() -> None:
    labels = np.array(["cat", "dog", "giraffe"] * 20)
    orjson.dumps({"labels": labels}, option=orjson.OPT_SERIALIZE_NUMPY, default=np.ndarray.tolist)
