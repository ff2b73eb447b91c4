"""A model that fails late in its compilation is never freed.

Symptom: a search over generated models grows with every one that the engine rejects.
Cause: the engine's error comes back by longjmp, after which the optimised clean-up takes the model and data for null.
Fix: both pointers are declared volatile.
"""

import contextlib

import mujoco

# The stack is too small for the trial step with which a compilation ends.
XML = """
<mujoco>
  <size njmax="10" nconmax="5" nstack="10"/>
  <worldbody><body><freejoint/><geom size="0.1"/></body></worldbody>
</mujoco>
"""


def step() -> None:
    with contextlib.suppress(ValueError):
        mujoco.MjModel.from_xml_string(XML)
