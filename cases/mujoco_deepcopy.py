"""A deep copy of MjData leaks a copy of its model.

Symptom: a planner that branches the simulation with copy.deepcopy grows by one model per branch.
Cause: MjData.__deepcopy__ copies the model with a bare C++ new, so Python never frees that copy.
Fix: the model is copied through its own __deepcopy__, which gives it an owner.
"""

import copy

import mujoco

model = mujoco.MjModel.from_xml_string("""
<mujoco>
  <size njmax="10" nconmax="5" nstack="5000"/>
  <worldbody><body><freejoint/><geom size="0.1"/></body></worldbody>
</mujoco>
""")
data = mujoco.MjData(model)


def step() -> None:
    copy.deepcopy(data)
