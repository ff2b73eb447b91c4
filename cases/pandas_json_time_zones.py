"""to_json leaks for every date that has a time zone.

Symptom: a service that answers with time-zone-aware columns grows with each date.
Cause: the encoder reads each timestamp's attributes as Python objects, and never releases them.
Fix: they are released (pandas-dev/pandas#62210).
"""

import pandas as pd

frame = pd.DataFrame({"day": pd.date_range("2021-01-01", periods=20, tz="UTC")})


def step() -> None:
    frame.to_json(orient="values")
