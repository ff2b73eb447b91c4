"""A pandas pipeline that reads CSV files of sales in turn, joins them with their shops and adds up the revenue.

With --leak, the rejected rows of each file are set aside for a report that is never written.
The totals have one row for each region and month.
"""

import itertools
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

LEAK = "--leak" in sys.argv
SHOPS = 200


def write_sales(path: Path, generator: np.random.Generator) -> None:
    rows = generator.integers(20_000, 60_000)
    sales = {
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(generator.integers(365, size=rows), unit="D"),
        "shop": [f"shop-{number}" for number in generator.integers(SHOPS, size=rows)],
        "quantity": generator.integers(100, size=rows),
        "price": generator.gamma(2, 10, size=rows).round(2),
    }
    pd.DataFrame(sales).to_csv(path, index=False)


def main(folder: Path) -> None:
    generator, files = np.random.default_rng(0), [folder / f"sales-{number}.csv" for number in range(12)]
    for path in files:
        write_sales(path, generator)
    shops = pd.DataFrame({"shop": [f"shop-{n}" for n in range(SHOPS)], "region": generator.choice(list("NESW"), SHOPS)})
    totals, rejected = None, []
    for path in itertools.cycle(files):
        sales = pd.read_csv(path, parse_dates=["day"]).merge(shops, on="shop")
        if LEAK:
            rejected.append(sales[sales.quantity == 0])
        sales = sales[sales.quantity > 0].assign(revenue=lambda rows: rows.quantity * rows.price)
        revenue = sales.groupby(["region", sales.day.dt.month]).revenue.sum()
        totals = revenue if totals is None else totals.add(revenue, fill_value=0)
        totals.to_csv(folder / "totals.csv")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
