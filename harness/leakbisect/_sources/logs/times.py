"""From cells to positions: seconds if there are times, else steps."""

import re
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..._model.meters import Unit
from .names import Title
from .sizes import CELL, MISSING, MOST_UNREADABLE, numbers_of
from .trace import LogRequest, LogTrace

_DAY = 86_400
_CLOCK = r"^(?:(\d+) days?,? )?(\d+):(\d\d)(?::(\d\d(?:\.\d+)?))? ?(?i:([ap])m)?$"
_DAY_AND_MONTH = r"^(\d\d?)([./-])(\d\d?)\2(\d{4}|\d\d)\b,?"
MOMENT = re.compile(
    r"\s*\[?(\d{1,4}[./-]\d\d?[./-]\d{2,4}|(\d+ days?,? )?\d+:\d\d|"
    r"\d\d?[ -][A-Za-z]{3,9}[ -]\d\d|([A-Z][a-z]{2,8}[,.]? +){1,2}\d\d?\b.*\d\d)"
)
# Seconds since 1970 lie here from 2001 to 2096, and a spreadsheet's days since 1900 from 2000 to 2050.
_EPOCH, _SPREADSHEET_DAYS, _LONGEST_SPREADSHEET_STEP = (1e9, 4e9), (36_526, 55_000), 0.05


class Positions(NamedTuple):
    values: "pd.Series[float]"
    unit: Unit
    is_a_counter: bool
    """Whether it starts again with each process, as elapsed time and steps do."""


def epoch_scale(numbers: "pd.Series[float]") -> float | None:
    """How many make a second, if they are Unix times."""
    return next((1e3**power for power in range(4) if _EPOCH[0] <= numbers.median() / 1e3**power < _EPOCH[1]), None)


def _of_numbers(numbers: "pd.Series[float]", title: Title) -> Positions:
    if scale := epoch_scale(numbers) if not title.is_step or title.words == "epoch" else None:
        return Positions(numbers / scale, "second", False)
    if title.is_step or (title.time_rank is None and title.text.startswith("column ")):
        return Positions(numbers, "step", True)
    is_dense = numbers.diff().abs().median() < _LONGEST_SPREADSHEET_STEP
    if numbers.dropna().between(*_SPREADSHEET_DAYS).all() and (is_dense or "date" in title.words):
        return Positions(numbers * _DAY, "second", False)
    return Positions(numbers * title.seconds_each, "second", True)


def _of_clocks(texts: "pd.Series[str]") -> "pd.Series[float]":
    """A time of day goes round at midnight."""
    parts = texts.str.extract(_CLOCK)
    days, hours, minutes, seconds = (parts[column].astype(float) for column in range(4))
    hours = hours.where(parts[4].isna(), hours % 12 + 12 * parts[4].isin(["p", "P"]))
    values = (days.fillna(0) * _DAY + hours * 3600 + minutes * 60 + seconds.fillna(0)).dropna()
    rounds = -(values.diff() / _DAY).round().fillna(0).cumsum() if values.max() < _DAY else 0
    return (values + rounds * _DAY).reindex(texts.index)


def _year_first(texts: "pd.Series[str]", title: str, request: LogRequest) -> "pd.Series[str]":
    parts = texts.str.extract(_DAY_AND_MONTH).dropna()
    if parts.empty:
        return texts
    first, second = parts[0].astype(int), parts[2].astype(int)
    if request.dates:
        is_day_first = request.dates == "day-first"
    elif first.max() > 12 or second.max() > 12:
        is_day_first = first.max() > 12
    elif len(parts.drop_duplicates()) == 1 or (parts[1] == ".").all():
        is_day_first = True  # within one day the order does not matter, and points are only written that way
    else:
        raise request.error(
            f"the date '{texts[parts.index[-1]]}' in '{title}' may have the day or the month first. "
            "Pass --dates day-first or --dates month-first."
        )
    month, day = (3, 1) if is_day_first else (1, 3)
    return texts.str.replace(
        _DAY_AND_MONTH,
        lambda m: f"{m[4].rjust(4, '0').replace('00', '20', len(m[4]) == 2)}-{m[month]:0>2}-{m[day]:0>2}",
        regex=True,
    )


def _of_dates(texts: "pd.Series[str]", title: str, request: LogRequest) -> "pd.Series[float]":
    # A zone's letters are ambiguous, and a log keeps to one.
    texts = _year_first(texts.str.replace(r" (?![AP]M)[A-Z]{2,5}\b(?![-+])", "", regex=True), title, request)
    texts = texts.str.replace(r"_(\d\d)-(\d\d)-(\d\d)$", r" \1:\2:\3", regex=True)  # as Ray writes them
    moments = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)
    if moments.isna().any():
        with warnings.catch_warnings(action="ignore"):
            moments = pd.to_datetime(texts.where(texts.str.match(MOMENT)), format="mixed", errors="coerce", utc=True)
    return (moments - moments.min()).dt.total_seconds() if moments.notna().any() else pd.Series(np.nan, texts.index)


def positions_of(cells: "pd.Series[str]", trace: LogTrace, request: LogRequest) -> Positions:
    """NaN where a cell has none."""
    title = Title(trace.time_title)
    if pd.api.types.is_numeric_dtype(cells):
        return _of_numbers(cells.astype(float).where(np.isfinite(cells)), title)
    texts = cells.fillna("").astype(str).str.strip("[]' ").str.replace(r"(?<=:\d\d),(?=\d)", ".", regex=True)
    texts = texts.str.replace(r"\s+", " ", regex=True)
    is_given = ~texts.str.match(MISSING)
    if texts[is_given].str.match(_CLOCK).mean() > 1 / 2:
        found = Positions(_of_clocks(texts), "second", False)
    elif texts[is_given].str.match(MOMENT).mean() > 1 / 2:
        found = Positions(_of_dates(texts, title.text, request), "second", False)
    else:
        parts = texts.str.extract(r"^(.*?\d) ?(s|ms|min|h)?$")
        numbers = numbers_of(parts[0].where(parts[0].str.match(CELL, na=False)), title.text, trace.decimal, request)
        spans = parts[1].map(lambda unit: Title(unit).seconds_each / title.seconds_each, na_action="ignore")
        found = _of_numbers(numbers * spans.astype(float).fillna(1), title)
    if (odd := found.values.isna() & is_given).mean() > MOST_UNREADABLE:
        raise request.error(
            f"'{texts[odd].iloc[0][:40]}' in '{title.text}' is no time or step. Write it like 2026-03-01 10:00:00, "
            "choose another column with --time, or give the seconds between rows with --interval."
        )
    return found
