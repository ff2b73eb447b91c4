"""Building an Arrow array from dicts keeps their contents.

Symptom: a job that writes nested records to Parquet grows with every batch.
Cause: the converter takes references from PyDict_Items and PySequence_GetItem, and never releases them.
Fix: apache/arrow#40412.
"""

import pyarrow as pa


def step() -> None:
    pa.array([{"episode": 1, "screen": bytes(1000)}])
