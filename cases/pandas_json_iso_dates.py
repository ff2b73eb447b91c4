"""to_json leaks the text of every date that it writes in ISO format.

Symptom: a service that answers with date_format="iso" or orient="table" grows with each date.
Cause: the encoder allocates a C string for each date, and never frees it.
Fix: the string is freed once it is written (pandas-dev/pandas#50794).
"""

import pandas as pd

days = pd.Series(pd.date_range("2021-01-01", periods=20))


def step() -> None:
    days.to_json(orient="values", date_format="iso")
