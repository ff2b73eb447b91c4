"""Deleting a body from an MjSpec does not free it.

Symptom: a scene that is edited in a loop grows by about 3.9 kB per body.
Cause: from mujoco 3.3.4, which also renamed the method, a deleted element's native memory is kept.
Fix: mujoco 3.14.0.
"""

import mujoco

scene = mujoco.MjSpec()


def step() -> None:
    rock = scene.worldbody.add_body()
    rock.add_geom(size=[0.1, 0, 0])
    if hasattr(scene, "delete"):
        scene.delete(rock)
    else:
        scene.detach_body(rock)
