"""A document that fails validation leaks the error's details.

Symptom: a service grows with every request that its schema rejects.
Cause: the validator builds a tuple of arguments for the ValidationError, and never releases it.
Fix: the tuple is released once the error is set (python-rapidjson/python-rapidjson#126).
"""

import contextlib

import rapidjson

validate = rapidjson.Validator('{"properties": {"floor": {"type": "integer"}}}')


def step() -> None:
    with contextlib.suppress(ValueError):
        validate('{"floor": "cellar"}')
