"""The results for other programs: results.csv, and a record in the Open Source Vulnerability format for each leak."""

import csv
import io
import json
from collections.abc import Iterable
from typing import Any

from ..._corpus.known_leaks import IndexedWindow, IndexEntry
from ..._model.change import PYTHON
from ..._model.meters import resource_named
from .. import escape, outputs, phrases
from ..answers import Row
from .memo import CsvRecord

_OSV_SCHEMA_VERSION = "1.7.0"
# These are public: add, but never rename or remove.
_COLUMNS = [
    *("case", "report", "package", "last_clean", "first_bad", "fixed_in", "verdict", "rate"),
    *("resource", "unit", "process", "verified", "basis", "stand_in", "last_bad", "environments"),
    *("ceiling", "horizon", "detection_limit", "compared", "peak", "peak_before", "cause", "tolerated_up_to"),
    *("upgrade_to", "pin"),
]


def csv_record(row: Row) -> CsvRecord:
    return {
        "case": row.about.name,
        "report": row.about.report,
        "package": row.package,
        "last_clean": row.last_clean,
        "first_bad": row.first_bad,
        "fixed_in": row.fixed_in,
        "verdict": row.verdict.kind,
        "rate": row.verdict.rate,
        "resource": row.verdict.resource,
        "unit": row.verdict.unit,
        "process": phrases.process_name(row.verdict.process or ""),
        "verified": row.verified,
        "basis": row.basis,
        "stand_in": row.about.stand_in,
        "last_bad": row.last_bad,
        "environments": " ".join(row.environments),
        "ceiling": row.verdict.ceiling,
        "horizon": row.verdict.length,
        "detection_limit": row.verdict.detection_limit,
        "compared": "peak" if row.peaks else "leak",
        "peak": row.verdict.peak,
        "peak_before": row.peaks[0].peak if len(row.peaks) > 1 else None,
        "cause": row.verdict.cause,
        "tolerated_up_to": row.verdict.max_rate if row.verdict.tolerated else None,
        "upgrade_to": row.upgrade_to,
        "pin": row.pin,
    }


def _cell(value: str | float | None) -> str | int | None:
    if isinstance(value, str):
        return escape.spreadsheet(value)
    return f"{value:.10g}" if isinstance(value, float) else value


def csv_text(rows: Iterable[CsvRecord]) -> str:
    writer = csv.DictWriter(text := io.StringIO(), _COLUMNS, lineterminator="\n")
    writer.writeheader()
    writer.writerows({column: _cell(value) for column, value in row.items()} for row in rows)
    return text.getvalue()


def _osv_range(entry: IndexEntry, window: IndexedWindow) -> dict[str, Any]:
    """`fixed` would claim every release before it, so it is given only where none lies untested in between."""
    following = entry.releases[entry.releases.index(window.last_bad) + 1 :]
    is_exact = following[:1] == (window.first_fixed,)
    end = {"fixed": window.first_fixed} if is_exact else {"last_affected": window.last_bad}
    facts = {name: getattr(window, name) for name in ("resource", "unit", "rates", "last_clean", "first_fixed")}
    return {"type": "ECOSYSTEM", "events": [{"introduced": window.first_bad}, end], "database_specific": facts}


def _osv_affected(entry: IndexEntry, windows: list[IndexedWindow]) -> dict[str, Any]:
    place = entry.releases.index
    inside = {at for window in windows for at in range(place(window.first_bad), place(window.last_bad) + 1)}
    affected = {
        "ranges": [_osv_range(entry, window) for window in windows],
        "versions": [entry.releases[at] for at in sorted(inside)],
    }
    if entry.package == PYTHON:  # which is in no ecosystem of the format
        companions = sorted({name for window in windows for name in window.companions})
        return affected | {"database_specific": {"interpreter": "CPython", "measured_with": companions}}
    return {"package": {"ecosystem": "PyPI", "name": entry.package, "purl": f"pkg:pypi/{entry.package}"}, **affected}


def _osv_details(entry: IndexEntry, windows: list[IndexedWindow]) -> str:
    nouns = " and ".join(dict.fromkeys(resource_named(window.resource).noun for window in windows))
    opening = f"A {nouns} leak that leakbisect measured in the case {entry.case}. It may not show under other uses."
    return escape.prose(" ".join(filter(None, [opening, entry.cause and f"Cause: {entry.cause}.", entry.advice])))


def osv_files(entry: IndexEntry) -> dict[str, str]:
    """The record, by its path. Empty where `audit` would find no release to be affected."""
    if not (windows := [window for window in entry.windows if not window.doubt]):
        return {}
    identifier = outputs.osv_id(entry.case, entry.package)
    path = f"{outputs.OSV}/{identifier}.json"
    links = {"REPORT": escape.web_address(entry.report), "FIX": escape.web_address(entry.fix or "")}
    document = {
        "schema_version": _OSV_SCHEMA_VERSION,
        "id": identifier,
        "modified": entry.verified,
        "summary": escape.one_line(entry.use),
        "details": _osv_details(entry, windows),
        "affected": [_osv_affected(entry, windows)],
        "references": [{"type": kind, "url": address} for kind, address in links.items() if address],
        "database_specific": {"case": entry.case, "comment": outputs.generated_notice(path)},
    }
    return {path: json.dumps(document, indent=1) + "\n"}
