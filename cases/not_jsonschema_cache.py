"""jsonschema.validate seems to leak, and levels off.

Symptom: validation grows by kilobytes per call for the first thousands of calls.
Cause: from jsonschema 4.3.1 to 4.17.3, each call leaves reference cycles that live long enough to
wait for a full collection. A short run mistakes them for a leak.
Fix: none is needed.
"""

import jsonschema


def step() -> None:
    jsonschema.validate(12, {"type": "integer"})
