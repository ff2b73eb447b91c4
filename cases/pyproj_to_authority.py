"""Asking a CRS for its EPSG code leaks.

Symptom: a service that identifies the coordinate system of each request grows.
Cause: the PROJ object of each match is taken from the list of matches and never destroyed.
Fix: pyproj4/pyproj#1178.
"""

from pyproj import CRS

crs = CRS.from_epsg(4326)


def step() -> None:
    crs.to_epsg()
