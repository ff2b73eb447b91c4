"""scipy.signal.tf2zpk grows on numpy 2.4.0.

Symptom: a script that imports only scipy grows by about 5.6 kB per call.
Cause: the leak is in numpy 2.4.0, which scipy calls to find the roots. That release is yanked.
Fix: numpy 2.4.1.
"""

from scipy import signal


def step() -> None:
    signal.tf2zpk([1.0, 0.5, 0.25], [1.0, -0.3, 0.02])
