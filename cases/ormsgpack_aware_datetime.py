"""Packing a datetime that has a time zone leaks its offset.

Symptom: a producer of time-stamped events grows a little with each one.
Cause: ormsgpack asks the time zone for its offset, and never releases the timedelta that it gets.
Fix: the offset is released (aviramha/ormsgpack#22).
"""

from datetime import datetime, timedelta, timezone

import ormsgpack


def step() -> None:
    zone = timezone(timedelta(hours=2))
    ormsgpack.packb({"event": "login", "at": datetime.now(zone)})
