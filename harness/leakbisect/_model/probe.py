"""The stored record of one probe."""

from dataclasses import dataclass
from datetime import datetime

from .._verdict.rule import Depth
from .contents import Contents
from .limits import Limits
from .series import Ending, Series
from .verdict import Verdict

FORMAT = 1
"""Of everything under a results folder's evidence/. Fields may be added, with defaults; any other change
needs a new number and a migration."""


@dataclass(frozen=True)
class Probe:
    key: str
    verdict: Verdict
    contents: Contents | None
    """None when the environment did not build."""
    series: Series | None
    ending: Ending | None
    output: str
    """The end of what the workload, or the failed installer, printed."""
    depth: Depth
    limits: Limits
    arguments: tuple[str, ...]
    variables: tuple[str, ...]
    """Names only: values can be secrets."""
    isolated: bool
    machine: str
    measured: datetime
    seconds: float
    """Wall time, with set-up and sampling."""
    notes: tuple[str, ...] = ()
