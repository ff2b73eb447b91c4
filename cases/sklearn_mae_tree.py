"""Fitting a decision tree by mean absolute error leaks.

Symptom: a grid search over trees or forests with criterion="mae" runs out of memory; "mse" does not.
Cause: the criterion allocates buffers anew and loses the earlier ones.
Fix: it reallocates them (scikit-learn/scikit-learn#8002).
"""

import numpy as np
from sklearn.tree import DecisionTreeRegressor

rng = np.random.RandomState(0)
features = rng.rand(50, 2)
targets = rng.rand(50)


def step() -> None:
    DecisionTreeRegressor(criterion="mae", max_depth=3).fit(features, targets)
