"""Resetting BipedalWalker leaks its terrain's shapes.

Symptom: the Box2D walkers grow quickly with the number of episodes.
Cause: each reset makes a new fixture definition and shape for every body, and Box2D keeps their memory.
Fix: the environment makes its fixture definitions once and reuses them.
"""

import gym

env = gym.make("BipedalWalkerHardcore-v2")


def step() -> None:
    env.reset()
