"""Reading a curved geometry leaks all of it.

Symptom: a job that skips the arcs among its WKT or WKB records grows with every one.
Cause: GEOS parses the curve, and shapely then rejects its type without destroying it.
Fix: none yet.
"""

import contextlib

import shapely

arc = "CIRCULARSTRING ({})".format(", ".join(f"{x} {x % 2}" for x in range(21)))


def step() -> None:
    # With an older GEOS, the parser itself rejects the curve.
    with contextlib.suppress(NotImplementedError, shapely.GEOSException):
        shapely.from_wkt(arc)
