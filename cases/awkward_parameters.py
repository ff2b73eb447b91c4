"""Reading the parameters of an array's layout leaks.

Symptom: an analysis grows with every operation on arrays that carry parameters.
Cause: the bindings decode each parameter's name and value to Python strings, and never release them.
Fix: scikit-hep/awkward#2311.
"""

import awkward as ak
import numpy as np

momenta = ak.with_parameter(ak.Array(np.ones(3)), "description", "transverse momentum in GeV")


def step() -> None:
    ak.parameters(momenta)
