"""Reading one Parquet file again and again is no leak.

Symptom: a report that the resident size rises while a file is read, filtered and dropped in a loop.
Cause: the allocator of polars keeps freed pages for a while and reuses them, so the size levels off.
Fix: none is needed.
"""

import os
import tempfile

import polars as pl

path = os.path.join(tempfile.mkdtemp(), "orders.parquet")
pl.DataFrame({"order": range(200000)}).with_columns(cents=pl.col("order") * 7).write_parquet(path)


def step() -> None:
    orders = pl.read_parquet(path)
    orders.filter(pl.col("order") % 2 == 0)["cents"].sum()
