"""What was public in the last release. Add to fixtures/released/ at a release, and never take from it."""

import json
from collections import defaultdict
from pathlib import Path

RELEASED = Path(__file__).parents[1] / "fixtures/released"
# The keys of these are data, and no fields.
_MAPS = ("packages", "gauges", "failures")
_TYPES = {dict: "object", list: "array", str: "string", int: "number", float: "number", bool: "boolean"}


def released(name):
    return json.loads((RELEASED / f"{name}.json").read_text())


def fields_of(document):
    """The JSON types at each path, such as `.runs[].rate`. A field that is null throughout has none."""
    types = defaultdict(set)

    def visit(path, value):
        types[path] |= set() if value is None else {_TYPES[type(value)]}
        if isinstance(value, dict):
            for key, item in value.items():
                visit(f"{path}.{'*' if path.rpartition('.')[2] in _MAPS else key}", item)
        elif isinstance(value, list):
            for item in value:
                visit(f"{path}[]", item)

    visit("", document)
    return {path: " or ".join(sorted(found)) for path, found in types.items() if path}


def broken_fields(name, document):
    """Each released field that is gone or has another type, with what it is now."""
    now = fields_of(document)
    return {
        path: now.get(path, "gone")
        for path, types in released("fields")[name].items()
        if path not in now or types not in ("", now[path])
    }
