"""From one trace's cells to a series in order of time, small enough to judge and to store."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..._model.meters import BARE_NUMBER, GPU_MEMORY, RESIDENT, SHARE_OF_MEMORY, Meter
from ..._model.remark import Remark, remark
from ..._model.series import Series, Track
from ..._model.vantage import Vantage
from .names import Title
from .sizes import CELL, MISSING, Amounts, amounts_of
from .times import Positions, positions_of
from .trace import LogRequest, LogTrace

MOST_ROWS = 3000
# A counter that goes back by fewer rows, or more often than at this share of them, is only out of order.
_SHORTEST_RESET, _MOST_RESETS = 5, 1 / 8
_LARGEST = 2.0**62


@dataclass(frozen=True)
class Logged:
    name: str
    series: Series
    vantage: Vantage
    title: Title
    notes: tuple[Remark, ...]


def _thinned(rows: pd.DataFrame) -> pd.DataFrame:
    """One row from each of so many stretches. It is chosen by chance, or a fast rhythm would show as a slow one."""
    if len(rows) <= MOST_ROWS:
        return rows
    places = (np.arange(MOST_ROWS) + np.random.default_rng(0).random(MOST_ROWS)) * len(rows) / MOST_ROWS
    return rows.iloc[np.unique([0, *places.astype(int), len(rows) - 1])]


def _in_order(rows: pd.DataFrame, is_a_counter: bool, is_timed: bool) -> pd.DataFrame:
    """With `life`, which counts the restarts so far. Steps also start again in each epoch, and so tell of none."""
    moves = rows["x"].diff()
    rows = rows[::-1] if (moves < 0).sum() > (moves > 0).sum() else rows
    xs, moves = rows["x"], rows["x"].diff()
    usual = moves[moves > 0].median()
    resets = (moves < -_SHORTEST_RESET * usual) & (xs >= xs.cummin().shift() - _SHORTEST_RESET * usual)
    if not (is_a_counter and (moves < 0).mean() <= _MOST_RESETS and resets.any()):
        resets[:] = False
    rows = rows.assign(x=xs + (usual - moves).where(resets, 0).cumsum(), life=resets.cumsum() * is_timed)
    rows = rows.sort_values("x", kind="stable")
    if "pid" in rows and rows["pid"].notna().all():
        rows["life"] += (rows["pid"] != rows["pid"].shift()).cumsum()
    return rows


def _spread(xs: "pd.Series[float]") -> "pd.Series[float]":
    """A clock that is coarser than the sampling gives several rows one time. They are spread up to the next."""
    if xs.is_unique or xs.nunique() < 2:
        return xs
    alike = xs.groupby(xs)
    return xs + alike.cumcount() / alike.transform("size") * xs.drop_duplicates().diff().median()


def _positions(rows: pd.DataFrame, trace: LogTrace, request: LogRequest) -> Positions:
    if "time" in rows and not request.interval:
        found = positions_of(rows["time"], trace, request)
        if found.values.nunique() > 1 or len(rows) < 2:
            return found
    return Positions(rows["row"] * (request.interval or 1.0), "second" if request.interval else "step", False)


def _meter(amounts: Amounts, title: Title) -> Meter:
    if amounts.unit == "b":
        return GPU_MEMORY if title.is_gpu else RESIDENT
    return SHARE_OF_MEMORY if amounts.unit else BARE_NUMBER


def _limit(rows: pd.DataFrame, trace: LogTrace, request: LogRequest, meter: Meter) -> float | None:
    """The last that the log gives, in a column or after a slash."""
    if meter == SHARE_OF_MEMORY:
        return 100
    if "limit" in rows:
        cells = rows["limit"].dropna()
    else:
        cells = rows["size"].astype(str).str.extract(f"^{CELL.pattern}")["limit"].dropna()
    cells = cells[cells.astype(str).str.match(CELL)]
    limit = amounts_of(cells, trace, request) if len(cells) else None
    return float(limit.values.iloc[-1]) if limit and limit.unit == "b" and limit.values.iloc[-1] > 0 else None


def _notes(trace: LogTrace, amounts: Amounts, positions: Positions, has_times: bool) -> Iterator[Remark]:
    title = Title(trace.title)
    if amounts.unit is None or amounts.is_unit_assumed:
        yield remark("no unit", is_assumed=amounts.is_unit_assumed)
    if positions.unit == "step":
        yield remark("no times", has_steps=has_times)
    if title.is_machine and not title.is_gpu:
        yield remark("whole machine")
    if title.has_page_cache and not title.is_gpu:
        yield remark("page cache")


def _unread(rows: pd.DataFrame, amounts: Amounts, positions: Positions) -> Iterator[Remark]:
    cells = [rows["size"][amounts.values.isna()], rows.get("time", rows["row"])[positions.values.isna()]]
    if odd := [text for text in map(str, pd.concat(cells).dropna()) if not MISSING.match(text)]:
        yield remark("unread cells", example=odd[0][:40])


def logged(trace: LogTrace, request: LogRequest) -> Logged | None:
    """None if it has no sample."""
    all_rows = trace.rows.assign(row=np.arange(len(trace.rows)))
    rows = _thinned(all_rows[all_rows["size"].notna()])
    if rows.empty:
        return None
    amounts, title = amounts_of(rows["size"], trace, request), Title(trace.title)
    positions, meter = _positions(rows, trace, request), _meter(amounts, title)
    limit = _limit(rows.tail(MOST_ROWS // 100), trace, request, meter)
    # Tools write 0 for a process that is not there.
    kept = rows.assign(x=positions.values, y=amounts.values * meter.scale)
    kept = kept[(kept["x"].abs() < _LARGEST) & kept["y"].between(1, _LARGEST)]
    if kept.empty:
        return None
    kept = _in_order(kept, positions.is_a_counter, positions.unit == "second")
    xs = kept["x"] - kept["x"].iloc[0]
    xs = xs.round() if positions.unit == "step" else _spread(xs).round(5)
    sizes: list[int | None] = [round(size) for size in kept["y"]]
    zeros = [0] * len(sizes)
    peak = kept["y"].max()
    if pd.api.types.is_numeric_dtype(all_rows["size"]):  # then that of the rows that were left out is at hand
        peak *= all_rows["size"][np.isfinite(all_rows["size"])].max() / kept["size"].max()
    series = Series(
        positions.unit,
        steps=[int(x) for x in xs] if positions.unit == "step" else zeros,
        seconds=list(xs) if positions.unit == "second" else list(map(float, zeros)),
        modules=[None] * len(sizes),
        processes=[Track(0, "", 0, {meter: sizes})],
        peak=round(min(peak, _LARGEST)) if meter.resource.in_bytes else None,
    )
    restarts = tuple(xs[kept["life"].diff() > 0]) if request.drops != "frees" else ()
    drops = request.drops or ("frees" if trace.is_one_process and not title.is_machine else None)
    vantage = Vantage(None, drops, restarts, amounts.rounding * meter.scale, limit and limit * meter.scale)
    notes = (*_unread(rows, amounts, positions), *_notes(trace, amounts, positions, "time" in rows))
    return Logged(trace.name, series, vantage, title, notes)
