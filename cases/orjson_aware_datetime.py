"""Dumping a datetime with a pytz time zone leaks a datetime.

Symptom: a service that writes local times as JSON grows with every one.
Cause: orjson calls the zone's normalize() and then utcoffset(), and releases neither result.
Fix: both are released.
"""

import datetime

import orjson
import pytz

departure = pytz.timezone("Europe/Lisbon").localize(datetime.datetime(2021, 6, 1, 9, 30))


def step() -> None:
    orjson.dumps({"departure": departure})
