"""A rolling maximum leaks on every call.

Symptom: a program that recomputes a rolling maximum of its prices fills the machine within hours.
Cause: arrays that the Cython code of rolling min and max passes between its functions are never released.
Fix: two unused arrays are no longer passed (pandas-dev/pandas#25926). A later rewrite of the window code
brought a leak back (pandas-dev/pandas#32266), which pandas-dev/pandas#33693 fixed by passing memoryviews.
"""

import numpy as np
import pandas as pd

prices = pd.Series(np.random.RandomState(0).rand(2000))


def step() -> None:
    prices.rolling(100).max()
