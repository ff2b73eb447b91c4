"""Reads and writes the files of evidence."""

import json
from pathlib import Path
from typing import Any

from ... import _cache, _records
from ..._errors import InputError
from ..explanation import Explanation
from ..findings import Finding
from . import FORMAT
from .bisections import StoredBisection
from .explanations import StoredExplanation
from .runs import StoredDiff, StoredRuns

Evidence = Finding | Explanation

_TYPES: dict[str, Any] = {
    "runs": StoredRuns,
    "bisection": StoredBisection,
    "diff": StoredDiff,
    "explanation": StoredExplanation,
}


def write_evidence(path: Path, evidence: Evidence) -> None:
    stored = _TYPES[evidence.kind]
    _cache.write_atomically(path, _records.adapter(stored).dump_json(stored.of(evidence)) + b"\n")


def read_evidence(path: Path) -> Evidence | None:
    """None for a file that is missing or damaged. One of a newer format is refused."""
    try:
        document = json.loads(path.read_bytes())
        if document["format"] > FORMAT:
            raise InputError(
                f"{path} has format {document['format']}, and this leakbisect reads up to {FORMAT}. "
                "Upgrade leakbisect, or give --results another folder."
            )
        evidence: Evidence = _records.adapter(_TYPES[document["kind"]]).validate_python(document).load()
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return None
    return evidence
