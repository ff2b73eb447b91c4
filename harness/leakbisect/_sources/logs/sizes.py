"""From cells to amounts of memory, with their unit and how they were rounded."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from .names import Title
from .trace import LogRequest, LogTrace

_NUMBER = r"[-+]?(?:\d[\d.,'’ \u202f]*?|[.,]\d+?)(?:[eE][-+]?\d+)?"  # noqa: RUF001
_UNIT = r"%|(?i:bytes?|[kmgt]i?b?|b)"
CELL = re.compile(rf"(?=.{{0,80}}$)\s*'?(?P<number>{_NUMBER})\s*(?P<unit>{_UNIT})?\s*(?:/\s*(?P<limit>\d.*))?$")
MISSING = re.compile(r"(?i)\s*([-–—?]*|\[?#?n/?a\]?|[-+]?(nan|inf)|null|none|undefined|no data|\[not \w+\])\s*$")  # noqa: RUF001
# No program is as large in any other unit, or as small in bytes.
SURELY_BYTES = 2e7
# A few odd cells are remarks or sums. More mean that the column was misunderstood.
MOST_UNREADABLE = 0.1
_MOST_DECIMALS, _COARSEST_ROUNDING = 6, 0.05


class Amounts(NamedTuple):
    values: "pd.Series[float]"
    """In bytes, if they are sizes. NaN where a cell has none."""
    unit: str | None
    """`b`, `%`, or None if the file does not say."""
    rounding: float
    is_unit_assumed: bool


def decimal_mark_in(numbers: str) -> str | None:
    """The one that some number in the text proves. `1,234` proves none."""
    for mark, other in ((".", ","), (",", ".")):
        own, others = re.escape(mark), re.escape(other)
        proofs = (
            rf"\d*{own}(\d\d?|\d{{4,}})|(\d{{4,}}|0){own}\d+|\d+({others}\d{{3}})+{own}\d+|\d+({others}\d{{3}}){{2,}}"
        )
        if re.search(rf"(?<![\w.,:])({proofs})(?![\d.,])", numbers):
            return mark
    return None


def _decimal_mark(texts: "pd.Series[str]", title: str, of_the_file: str | None, request: LogRequest) -> str:
    if mark := request.decimal_mark or decimal_mark_in("\n".join(texts)):
        return mark
    marks = texts.str.extract(r"([.,])")[0]
    if marks.isna().all():
        return "."
    mark, marked = str(marks.dropna().iloc[0]), texts[marks.notna()]
    if marks.isna().any() and texts[marks.isna()].str.len().max() > marked.str.len().min() - len(".000"):
        return "," if mark == "." else "."  # 998 beside 1,002
    if of_the_file or mark == ".":
        return of_the_file or mark
    raise request.error(
        f"'{marked.iloc[0]}' in '{title}' may have a decimal comma or a thousands separator. "
        "Pass --decimal comma or --decimal point."
    )


def numbers_of(texts: "pd.Series[str]", title: str, of_the_file: str | None, request: LogRequest) -> "pd.Series[float]":
    texts = texts.str.replace(r"['’\s]", "", regex=True)  # noqa: RUF001
    mark = _decimal_mark(texts.dropna(), title, of_the_file, request)
    plain = texts.str.replace("," if mark == "." else ".", "").str.replace(",", ".")
    return pd.to_numeric(plain, errors="coerce").astype(float)


def _bytes_in(unit: str, is_decimal: bool = False) -> float:
    base = 1000 if is_decimal and unit[1:].lower() == "b" else 1024
    return float(base ** max("bkmgt".find(unit[0].lower()), 0))


def _step_of(numbers: "pd.Series[float]") -> float:
    """The largest that all are multiples of. Few or round values share a large one by chance."""
    for decimals in range(_MOST_DECIMALS + 1):
        scaled = numbers.to_numpy() * 10**decimals
        if scaled.max() < 2**53 and np.allclose(scaled, scaled.round(), rtol=0, atol=1e-4):
            common = float(np.gcd.reduce(scaled.round().astype(np.int64)))
            return (common if common <= _COARSEST_ROUNDING * np.median(scaled) else 1) / 10.0**decimals
    return 0


def _rounding(numbers: "pd.Series[float]", factors: "pd.Series[float]") -> float:
    """A dashboard keeps three digits, so the step changes with the unit. A unit that is seen once tells none."""
    groups = [(factor, own) for factor, own in numbers[numbers > 0].groupby(factors)]
    telling = [(f, own) for f, own in groups if own.nunique() > 2 or 2 * len(own) >= len(numbers)]
    return max((float(str(factor)) * _step_of(own) for factor, own in telling), default=0)


def amounts_of(cells: "pd.Series[str]", trace: LogTrace, request: LogRequest) -> Amounts:
    if pd.api.types.is_numeric_dtype(cells):
        numbers, units = cells.astype(float), pd.Series(None, cells.index, dtype=object)
    else:
        texts = cells.astype(str)
        parts = texts.str.extract(f"^{CELL.pattern}")
        numbers, units = numbers_of(parts["number"], trace.name, trace.decimal, request), parts["unit"]
        if (odd := numbers.isna() & ~texts.str.match(MISSING)).mean() > MOST_UNREADABLE:
            raise request.error(
                f"'{texts[odd].iloc[0][:40]}' in '{trace.name}' is no amount of memory. Write it like 412.5 or "
                "412.5 MiB, or choose another column with --column."
            )
    numbers = numbers.where(np.isfinite(numbers))
    unit = request.unit or Title(trace.title).unit
    if is_in_cells := bool(units.notna().any()):
        if (is_percent := units.dropna() == "%").any() and not is_percent.all():
            raise request.error(f"'{trace.name}' mixes percentages and sizes. Keep to one, or pass another --column.")
        unit = "%" if is_percent.any() else unit or "b"
    is_assumed = not unit and bool(numbers.median() >= SURELY_BYTES)
    unit = "b" if is_assumed else unit
    factors = pd.Series(_bytes_in(unit or "b"), cells.index)
    if is_in_cells:
        # Scripts that write MB divide by 1024. A dashboard means 1000, and goes on to GB there.
        is_decimal = units.nunique() > 1 and numbers.max() <= 1000
        factors = units.map(lambda own: _bytes_in(own, is_decimal), na_action="ignore").astype(float).fillna(factors)
    return Amounts(numbers * factors, unit if unit in (None, "%") else "b", _rounding(numbers, factors), is_assumed)
