"""Loading invalid JSON leaks what was parsed up to the error.

Symptom: a service grows with every truncated request that it rejects.
Cause: python-rapidjson's handler drops its stack of open objects and arrays without releasing them.
Fix: the handler's destructor releases them (python-rapidjson/python-rapidjson#148).
"""

import contextlib

import rapidjson

truncated = '{"sensor": "boiler room", "readings": [20.5, 20.75, 21.0, '


def step() -> None:
    with contextlib.suppress(ValueError):
        rapidjson.loads(truncated)
