"""Waterworld keeps the collision handlers of every episode.

Symptom: training on waterworld_v4 grows with the number of episodes until memory runs out.
Cause: each reset appends a handler for every pair of objects to a list that is never cleared.
Fix: the list is emptied before the new handlers are added.
"""

from pettingzoo.sisl import waterworld_v4

env = waterworld_v4.env(n_pursuers=2, n_evaders=2, n_poisons=2, n_sensors=4)


def step() -> None:
    env.reset()
