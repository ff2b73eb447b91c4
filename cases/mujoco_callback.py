"""A Python callback keeps every model and data that it sees.

Symptom: with a controller installed, the MjData of finished episodes is never freed.
Cause: the bindings take a reference to the model and the data for each call and never release it.
Fix: the looked-up arguments are held as owned pybind11 objects.
"""

import mujoco

model = mujoco.MjModel.from_xml_string("""
<mujoco>
  <size njmax="10" nconmax="5" nstack="5000"/>
  <worldbody><body><freejoint/><geom size="0.1"/></body></worldbody>
</mujoco>
""")


def hover(model: mujoco.MjModel, data: mujoco.MjData) -> None:
    data.qfrc_applied[2] = 41.0


mujoco.set_mjcb_control(hover)


def step() -> None:
    mujoco.mj_step(model, mujoco.MjData(model))
