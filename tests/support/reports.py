"""Holds the results of the public functions to the JSON of their commands."""

import dataclasses
import json
from datetime import date

import msgspec


def as_document(value):
    """What a result, or a part of one, would be in JSON."""
    if dataclasses.is_dataclass(value):
        return {field.name: as_document(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, tuple):
        return list(map(as_document, value))
    return value.isoformat() if isinstance(value, date) else value


def assert_holds_the_json(kind, document):
    """A report of this kind has every field and value of the document, and no others, and can be shown."""
    whole = {**json.loads(json.dumps(document)), "status": 0, "output": ""}
    report = msgspec.convert(whole, kind)
    assert as_document(report) == whole
    assert str(report).partition("\n")[0] in repr(report)
