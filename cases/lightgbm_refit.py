"""Fitting and dropping LightGBM models in a loop leaks.

Symptom: a search over many models runs out of memory, though each is deleted.
Cause: the trained booster is reloaded from its own text, and the native booster that this replaces is not freed.
Fix: the old handle is freed first (lightgbm-org/LightGBM#840).
"""

import numpy as np
from lightgbm import LGBMRegressor

rng = np.random.RandomState(0)
features = rng.rand(200, 5)
targets = rng.rand(200)


def step() -> None:
    LGBMRegressor(n_estimators=2, verbose=-1).fit(features, targets)
