"""The table of all workloads, for people and as CSV."""

import re
from collections.abc import Iterator, Sequence

import pandas as pd

from .._model.findings import About
from . import escape, paths, phrases
from .blocks import Block, Bullets, Cell, Details, Span, line, table
from .exhibits import growth_cell
from .summary import CONFIRMED, HIGHER_PEAK, ONE_ENVIRONMENT, Row

_TEXT_COLUMNS = [
    *("case", "report", "package", "last_clean", "first_bad", "fixed_in", "verdict"),
    *("resource", "unit", "process", "verified", "basis", "stand_in", "last_bad", "environments"),
]
_GLOSSARY = {
    "leak": "It kept growing at a steady rate for the whole run. The horizon is the length of that run.",
    "bounded": "It grew and then levelled off, or still grows from a cause that has a ceiling, such as a buffer.",
    "flat": "It did not grow. The rate shown is the smallest leak that the run would have seen.",
    "inconclusive": "The run was too short or uneven to tell. A projection extends its rate to the horizon asked for.",
    "untestable": "It did not build or did not run.",
    "stand-in": "The original set-up cannot be run as it was. The case's section says what replaces it.",
    "not bisected": "Only the releases shown were measured, so the true edges may lie between them.",
}
_PEAK_GLOSSARY = {
    "peak": "The most memory that it held. Peaks were compared, and no leak was sought.",
    HIGHER_PEAK: "The same work needs more memory than it did. The peaks before and after stand in place of a rate.",
}


def report_link(about: About) -> Span:
    tracker = re.fullmatch(r"https://github\.com/[^/]+/([^/]+)/(?:issues|pull)/(\d+)", about.report)
    return Span(f"{tracker[1]}#{tracker[2]}" if tracker else about.report, link=escape.web_address(about.report))


def _cells(row: Row, leads: bool) -> list[Cell]:
    """`leads` is for the first row of a workload, which describes it."""
    about, verdict = row.about, row.verdict
    name = Span(about.name, "word", f"#{paths.anchor(about)}")
    title = Span(((row.environments and about.finding) or about.title) if leads else "", "aside")
    is_alone = row.basis == ONE_ENVIRONMENT
    qualifiers: list[str] = [verdict.cause] if verdict.cause else []
    qualifiers += [f"in {', '.join(row.environments)}"] * bool(row.environments and not is_alone)
    qualifiers += [row.basis] * (row.basis != CONFIRMED and not row.environments) + [
        "not as expected"
    ] * row.is_surprise
    return [
        line(name, Span("(stand-in)", "word") if about.stand_in else None, title),
        report_link(about),
        row.package,
        row.last_clean,
        Span(row.first_bad, "strong"),
        row.fixed_in,
        line(Span(row.outcome, "verdict"), Span(", ".join(qualifiers), "aside")),
        row.figure if row.peaks else growth_cell(verdict),
        phrases.where(verdict),
        Span(row.verified, "word"),
    ]


def overview(rows: Sequence[Row]) -> Iterator[Block]:
    if not rows:
        yield line("There is no readable evidence in this folder.")
        return
    headings = ["case", "report", "package", "last clean", "first bad", "fixed in", "verdict", "rate", "process"]
    leads = [index == 0 or rows[index - 1].about.name != row.about.name for index, row in enumerate(rows)]
    yield table([*headings, "verified"], map(_cells, rows, leads))
    incidents = " The documented incidents come first." * any(row.about.incident for row in rows)
    has_peaks = any(row.peaks for row in rows)
    each = "each run of leaking releases" + ", for each rise of its peak" * has_peaks
    yield line(
        f"Every release in this table was measured.{incidents} A case has a row for {each} or, "
        "where it compares environments, for each kind of verdict and cause."
    )
    glossary = _GLOSSARY | (_PEAK_GLOSSARY if has_peaks else {})
    yield Details("What the words mean", [Bullets([line(Span(f"{w}:", "strong"), t) for w, t in glossary.items()])])
    # The conclusions that the table does not show already.
    concluded = dict.fromkeys(row.about for row in rows if row.about.finding and not row.environments)
    if concluded:
        yield Bullets([line(Span(f"{a.name}:", "strong", f"#{paths.anchor(a)}"), a.finding) for a in concluded])


def csv(rows: Sequence[Row]) -> str:
    """The columns are public: add, but never rename or remove."""
    records = [
        {
            "case": row.about.name,
            "report": row.about.report,
            "package": row.package,
            "last_clean": row.last_clean,
            "first_bad": row.first_bad,
            "fixed_in": row.fixed_in,
            "verdict": row.verdict.kind,
            "rate": row.verdict.rate,
            "resource": row.verdict.resource and row.verdict.resource.name,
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
        }
        for row in rows
    ]
    columns = [*_TEXT_COLUMNS[:7], "rate", *_TEXT_COLUMNS[7:], "ceiling", "horizon", "detection_limit"]
    frame = pd.DataFrame(records, columns=[*columns, "compared", "peak", "peak_before", "cause"])
    frame[_TEXT_COLUMNS] = frame[_TEXT_COLUMNS].fillna("").map(escape.spreadsheet)
    return frame.to_csv(index=False, lineterminator="\n", float_format="%.10g")
