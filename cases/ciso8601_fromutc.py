"""Converting a time to the zone of a parsed timestamp leaks a timedelta.

Symptom: a service that answers in its caller's time zone grows a little with each conversion.
Cause: fromutc() of ciso8601's FixedOffset makes a timedelta for the offset, and never releases it.
Fix: the timedelta is released after the addition (closeio/ciso8601#172).
"""

from datetime import datetime

import ciso8601

callers_zone = ciso8601.parse_datetime("2024-03-01T09:30:00+05:30").tzinfo


def step() -> None:
    datetime.now(callers_zone)
