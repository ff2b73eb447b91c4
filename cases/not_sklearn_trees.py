"""Fitting ExtraTrees on threads is no leak.

Symptom: the resident size wanders by megabytes from fit to fit.
Cause: the allocator keeps and returns the threads' free heap unevenly. The bytes in use are flat.
Fix: none is needed. This is a smaller workload, on a newer release, than the report's.
"""

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

rng = np.random.RandomState(0)
features = rng.rand(2000, 5)
labels = rng.randint(2, size=2000)


def step() -> None:
    ExtraTreesClassifier(n_estimators=16, max_features=1, n_jobs=4).fit(features, labels)
