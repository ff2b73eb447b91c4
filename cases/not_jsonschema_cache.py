"""jsonschema.validate seems to leak, and is filling a cache.

Symptom: validation grows by kilobytes per call for the first thousands of calls.
Cause: from jsonschema 4.4.0, caches of fixed size fill up. A short run mistakes that for a leak.
Fix: none is needed.
"""

import jsonschema


def step() -> None:
    jsonschema.validate(12, {"type": "integer"})
