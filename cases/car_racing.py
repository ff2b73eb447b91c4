"""Gym's CarRacing makes OpenGL vertex lists for every frame and never deletes them.

Symptom: stepping CarRacing-v0 grows the process by about 0.4 MB per step, in stairs that
double in height and length (https://github.com/openai/gym/issues/2062).
Cause: from gym 0.17.3 the road and the indicators are drawn from new pyglet vertex lists.
Each takes room in a shared buffer until it is deleted, and the buffer doubles when it is full.
Fix: gym 0.18.3 deletes the lists after drawing them.

The observation is a rendered frame, so this starts a virtual display. A step is one `env.step`.
"""

import os
import subprocess

import gym

# With -displayfd, Xvfb picks a free display and prints its number once it accepts clients.
# It listens only on an abstract socket, which leaves no file behind when it is killed.
xvfb = subprocess.Popen(
    ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-nolisten", "unix", "-screen", "0", "1024x800x24"],
    stdout=subprocess.PIPE,
)
display = xvfb.stdout.readline().decode().strip()
if not display:
    raise RuntimeError("Xvfb exited without opening a display")
os.environ["DISPLAY"] = ":" + display

env = gym.make("CarRacing-v0").unwrapped  # No time limit: one track for the whole run.
env.seed(0)
env.reset()

STAND_STILL = [0.0, 0.0, 0.0]


def step() -> None:
    env.step(STAND_STILL)
