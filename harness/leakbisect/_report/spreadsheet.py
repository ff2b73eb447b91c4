"""results.csv: the figures behind the summary, for scripts."""

from collections.abc import Sequence

import pandas as pd

from .._verdict.tolerance import is_within_max_rate
from . import escape, phrases
from .memo import CsvRecord
from .summary import Row

_TEXT_COLUMNS = [
    *("case", "report", "package", "last_clean", "first_bad", "fixed_in", "verdict"),
    *("resource", "unit", "process", "verified", "basis", "stand_in", "last_bad", "environments"),
]


def records(rows: Sequence[Row]) -> list[CsvRecord]:
    """The columns are public: add, but never rename or remove."""
    return [
        {
            "case": row.about.name,
            "report": row.about.report,
            "package": row.package,
            "last_clean": row.last_clean,
            "first_bad": row.first_bad,
            "fixed_in": row.fixed_in,
            "verdict": row.verdict.kind,
            "rate": row.verdict.rate,
            "resource": row.verdict.resource.name if row.verdict.resource else None,
            "unit": row.verdict.unit,
            "process": phrases.process(row.verdict.process or ""),
            "verified": row.verified,
            "basis": row.basis,
            "stand_in": row.about.stand_in,
            "last_bad": row.last_bad,
            "environments": " ".join(row.environments),
            "ceiling": row.verdict.ceiling,
            "horizon": row.verdict.horizon,
            "detection_limit": row.verdict.detection_limit,
            "compared": "peak" if row.peaks else "leak",
            "peak": row.verdict.peak,
            "peak_before": row.peaks[0].peak if len(row.peaks) > 1 else None,
            "cause": row.verdict.cause,
            "tolerated_up_to": row.verdict.max_rate if is_within_max_rate(row.verdict) else None,
        }
        for row in rows
    ]


def csv(rows: Sequence[CsvRecord]) -> str:
    columns = [*_TEXT_COLUMNS[:7], "rate", *_TEXT_COLUMNS[7:], "ceiling", "horizon", "detection_limit"]
    frame = pd.DataFrame(rows, columns=[*columns, "compared", "peak", "peak_before", "cause", "tolerated_up_to"])
    frame[_TEXT_COLUMNS] = frame[_TEXT_COLUMNS].fillna("").map(escape.spreadsheet)
    return frame.to_csv(index=False, lineterminator="\n", float_format="%.10g")
