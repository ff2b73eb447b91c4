"""Writing a dict as JSON with srsly keeps its keys and values.

Symptom: a long spaCy job that writes its results as JSON grows by every record.
Cause: the bundled ujson takes a reference to each key and value of a dict, and does not release it.
Fix: the encoder releases them as it moves on (explosion/srsly#5).
"""

import srsly


def step() -> None:
    srsly.json_dumps({"heads": list(range(100))})
