"""A polars pipeline that scans Parquet files of sensor readings in turn, and writes a summary of each.

With --leak, every summary is also appended to a history in memory.
polars allocates through its own jemalloc, which gives pages back after a delay.
"""

import itertools
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

LEAK = "--leak" in sys.argv


def write_readings(path: Path, generator: np.random.Generator) -> None:
    rows = generator.integers(200_000, 400_000)
    readings = pl.DataFrame({"sensor": generator.integers(500, size=rows), "value": generator.normal(20, 5, size=rows)})
    readings.with_columns(site=pl.format("site-{}", pl.col("sensor") % 20)).write_parquet(path)


def summarize(path: Path) -> pl.DataFrame:
    value = pl.col("value")
    groups = pl.scan_parquet(path).filter(value.is_between(0, 40)).group_by("site", "sensor")
    return groups.agg(mean=value.mean(), spread=value.std(), top=value.quantile(0.99)).sort("sensor").collect()


def main(folder: Path) -> None:
    generator, files = np.random.default_rng(0), [folder / f"readings-{number}.parquet" for number in range(8)]
    for path in files:
        write_readings(path, generator)
    history = []
    for path in itertools.cycle(files):
        summary = summarize(path)
        summary.write_csv(folder / "summary.csv")
        if LEAK:
            history.append(summary)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
