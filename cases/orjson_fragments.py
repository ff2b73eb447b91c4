"""A cache of small JSON documents needs several times the memory after an upgrade, though nothing leaks.

Symptom: Home Assistant, which keeps its registries' entries as JSON, used much more memory with orjson 3.12.0.
Cause: dumps() returns its whole working buffer as the bytes object, and 3.12.0 made that buffer larger.
Workaround: go back to 3.11.9, or keep a copy of each result.
"""

import orjson

entries = ({"entity_id": f"sensor.room_{number}", "platform": "demo", "disabled": False} for number in range(50_000))
cache = [orjson.dumps(entry) for entry in entries]
