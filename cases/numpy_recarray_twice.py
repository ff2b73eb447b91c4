"""Record arrays leak in two separate runs of numpy releases.

Symptom: making and masking a small record array grows by hundreds of bytes each time.
Cause: two reference leaks around structured dtypes: numpy 1.15.0 on masking, and 1.16.3 on creation
(numpy/numpy#13853).
Fix: numpy 1.15.3 and 1.16.5.
"""

import numpy as np

keep = np.array([True, False, True])


def step() -> None:
    np.recarray(3, formats=["f8", "i2"])[keep]
