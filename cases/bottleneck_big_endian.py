"""A reduction keeps every big-endian array that it is given.

Symptom: a pipeline that averages big-endian images, as FITS files hold them, grows by each image.
Cause: byte-swapped input goes to the slow fallback, and that path never releases the array.
Fix: the array is released before the fallback is called.
"""

import bottleneck as bn
import numpy as np


def step() -> None:
    bn.nanmean(np.ones((16, 16), dtype=">f4"))
