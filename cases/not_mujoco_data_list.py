"""Dropping a list of MjData is no leak.

Symptom: a report that the process stays large after a list of MjData is deleted, and seems to keep growing.
Cause: nothing accumulates. Whatever stays resident after one list is dropped is reused by the next.
Fix: none is needed.
"""

import mujoco

model = mujoco.MjModel.from_xml_string("""
<mujoco>
  <worldbody><body><freejoint/><geom size="0.1"/></body></worldbody>
</mujoco>
""")


def step() -> None:
    worlds = [mujoco.MjData(model) for _ in range(20)]
    del worlds
