"""Copying a space leaks a record for each pair of shapes in contact.

Symptom: a planner that copies or unpickles a pymunk space for each rollout grows with every copy.
Cause: each restored collision gets an arbiter from calloc, outside the pool that the space frees.
Fix: none yet.
"""

import pymunk

space = pymunk.Space()
for position in range(10):
    body = pymunk.Body(1, 1)
    body.position = position, 0
    space.add(body, pymunk.Circle(body, 2))
space.step(0.01)


def step() -> None:
    space.copy()
