"""DataFrame.to_json keeps the array behind every numeric column.

Symptom: a service that answers with JSON grows by the numbers of each frame.
Cause: the encoder takes a reference to a numeric array for each of its items, and never releases one.
Fix: numbers no longer take that path (pandas-dev/pandas#26239).
"""

import numpy as np
import pandas as pd

frame = pd.DataFrame(np.arange(80).reshape(20, 4), columns=list("abcd"))


def step() -> None:
    frame.T.to_json()
