"""Buffering a geometry leaks a few bytes.

Symptom: a job that buffers millions of shapes grows slowly.
Cause: each call makes a GEOS object for the buffer's parameters and never destroys it.
Fix: shapely/shapely#1440.
"""

from shapely.geometry import Point

site = Point(4, 1)


def step() -> None:
    site.buffer(2.0, 4)
