"""integrate.quad leaks on every evaluation of the integrand.

Symptom: a fit that integrates in its inner loop runs out of memory.
Cause: a reference that quad takes while it calls the Python integrand is never released.
Fix: scipy/scipy#7216.
"""

import math

from scipy.integrate import quad


def step() -> None:
    quad(lambda x, rate: math.exp(-rate * x), 0.0, 1.0, args=(2.0,))
