"""What object_hook returns for a nested object is never freed.

Symptom: a service that loads JSON with an object_hook grows by every object that is the value of another.
Cause: the hook's result is stored in the parent dict, and the handler's own reference to it is never released.
Fix: that reference is released (python-rapidjson/python-rapidjson#115).
"""

import types

import rapidjson

document = '{"sensor": {"room": "boiler room", "floor": 2}}'


def step() -> None:
    rapidjson.loads(document, object_hook=lambda fields: types.SimpleNamespace(**fields))
