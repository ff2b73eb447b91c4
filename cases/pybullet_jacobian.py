"""calculateJacobian leaks both of its matrices.

Symptom: a controller that asks for the Jacobian on each step grows without limit.
Cause: the two buffers are assigned to inner variables that shadow the ones which are freed.
Fix: the inner declarations are gone.
"""

import os

import pybullet
import pybullet_data

pybullet.connect(pybullet.DIRECT)
arm = pybullet.loadURDF(os.path.join(pybullet_data.getDataPath(), "kuka_iiwa/model.urdf"), useFixedBase=True)
at_rest = [0.0] * 7


def step() -> None:
    pybullet.calculateJacobian(arm, 6, [0.0, 0.0, 0.0], at_rest, at_rest, at_rest)
