"""nearest_points leaks on every call.

Symptom: snapping many points to a line grows without end.
Cause: the coordinate sequence that GEOS returns is read and never destroyed.
Fix: shapely destroys it once it has read the two points (shapely/shapely#1098).
"""

from shapely.geometry import LineString, Point
from shapely.ops import nearest_points

road = LineString([(0, 0), (10, 0), (10, 10)])
car = Point(4, 1)


def step() -> None:
    nearest_points(road, car)
