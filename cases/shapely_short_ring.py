"""A ring with too few points leaks its coordinates.

Symptom: a job that makes polygons from contours, and skips the degenerate ones, grows with every one that it skips.
Cause: shapely builds the coordinate sequence, finds it too short, and raises without destroying it.
Fix: none yet.
"""

import contextlib

import shapely

contour = [(0, 0), (1, 1)]


def step() -> None:
    with contextlib.suppress(ValueError):
        shapely.polygons(contour)
