"""A batch buffer is never freed.

Symptom: a simulation that reads its bodies into a new pymunk.batch.Buffer at each step grows by all that it read.
Cause: Buffer allocates two arrays in C and has no finalizer for them. Reusing one buffer with clear() avoids the leak.
Fix: none yet.
"""

import sys

import pymunk
import pymunk.batch

space = pymunk.Space()
space.add(*(pymunk.Body(1, 1) for _ in range(100)))
shared = pymunk.batch.Buffer()


def step() -> None:
    buffer = shared if "--reuse" in sys.argv else pymunk.batch.Buffer()
    buffer.clear()
    pymunk.batch.get_space_bodies(space, pymunk.batch.BodyFields.POSITION, buffer)
