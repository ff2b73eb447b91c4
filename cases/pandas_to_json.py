"""DataFrame.to_json keeps an array for every frame that it writes.

Symptom: a service that answers with JSON grows in proportion to the length of each frame.
Cause: the encoder's get_values takes a reference to the values and, on one path, never releases it.
Fix: pandas-dev/pandas#45489.
"""

import numpy as np
import pandas as pd


def step() -> None:
    pd.DataFrame(np.ones((250, 4)), columns=list("abcd")).to_json()
