"""Inverse kinematics for several links leaks its targets.

Symptom: an environment that calls calculateInverseKinematics2 on each step runs out of memory.
Cause: the binding copies the target positions and the link indices into arrays that it never frees.
Fix: both arrays are freed before it returns.
"""

import os

import pybullet
import pybullet_data

pybullet.connect(pybullet.DIRECT)
arm = pybullet.loadURDF(os.path.join(pybullet_data.getDataPath(), "kuka_iiwa/model.urdf"), useFixedBase=True)
links = [3, 6]  # the elbow and the wrist
targets = [[0.1, 0.0, 0.7], [0.4, 0.0, 0.9]]


def step() -> None:
    pybullet.calculateInverseKinematics2(arm, links, targets, maxNumIterations=1)
