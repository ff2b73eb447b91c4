"""The corpus of known leaks: its cases, and auditing an environment against what their bisections found.

cases.py        the format of envs.yaml, and its reader
drafting.py     writes a new case from a finished bisection
known_leaks.py  known-leaks.json, the index of measured windows; indexing.py makes its entries
advice.py       which release to move to, and what to pin
auditing.py     compares an environment's versions with those windows, offline
"""

import os
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
BUNDLED = _PACKAGE / "_bundled/envs.yaml"


def corpus_path() -> Path:
    """Locate envs.yaml: where LEAKBISECT_CORPUS points, in a checkout, or in the wheel. `results` lies beside it."""
    if chosen := os.environ.get("LEAKBISECT_CORPUS"):
        path = Path(chosen).expanduser().absolute()
        return path / "envs.yaml" if path.is_dir() else path
    # An editable install has a bundled copy too, but that one goes stale.
    checkout = _PACKAGE.parents[1] / "envs.yaml"
    return checkout if _PACKAGE.parent.name == "harness" and checkout.exists() else BUNDLED
