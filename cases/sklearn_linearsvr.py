"""LinearSVR.fit keeps memory on every fit.

Symptom: repeated fits grow by 24 bytes per sample each.
Cause: from scikit-learn 0.22, the bundled liblinear does not free a working copy of the problem. No
one Python has wheels for both ends of this window.
Fix: scikit-learn 1.9.1.
"""

import warnings

import numpy as np
from sklearn.svm import LinearSVR

warnings.simplefilter("ignore")
features = np.random.RandomState(0).rand(400, 3)
target = features[:, 0]


def step() -> None:
    LinearSVR(max_iter=3, dual=True).fit(features, target)
