"""Visual shapes outlive resetSimulation.

Symptom: an environment that rebuilds its scene for each episode grows with every reset.
Cause: resetSimulation empties the pools of bodies and collision shapes, but not that of visual shapes.
Fix: that pool is emptied too.
"""

import pybullet

pybullet.connect(pybullet.DIRECT)


def step() -> None:
    pybullet.resetSimulation()
    for _ in range(20):
        pybullet.createVisualShape(pybullet.GEOM_SPHERE, radius=0.1)
