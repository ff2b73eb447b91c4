"""A million rows as Python objects take a gigabyte, so they are made a few thousand at a time, and compacted."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

_CHUNK = 1 << 20


def chunks(text: str) -> Iterator[str]:
    """Each of whole lines."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + _CHUNK) + 1 or len(text)
        yield text[start:end]
        start = end


def compact(cells: "pd.Series[Any]") -> "pd.Series[Any]":
    """As numbers if they all are, and else with one object for equal texts. An empty text is NaN."""
    codes, unique = cells.factorize()
    values = np.append(np.asarray(unique, object), np.nan)  # for the code -1
    values[values == ""] = np.nan
    with contextlib.suppress(ValueError):
        values = values.astype(float)
    return pd.Series(values[codes], cells.index, dtype=values.dtype)
