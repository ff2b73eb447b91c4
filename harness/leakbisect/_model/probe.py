"""One measurement: what was run, what it recorded, and its verdict."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from .contents import Contents
from .limits import Depth, Limits, MemoryLimit
from .remark import Remark
from .series import Ending, Series
from .verdict import Verdict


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
    notes: tuple[Remark, ...] = ()
    inherited: tuple[str, ...] = ()
    """The variables that came from the caller's shell, as NAME=VALUE, or by name where the value is of that machine."""
    memory_limit: MemoryLimit | None = None
    """Set where a finding says when memory runs out. The cache never holds it."""
    inputs: Mapping[str, str] | None = field(default=None, compare=False)
    """Each path that it used, and its state; None if no later command may reuse it. Kept in the cache alone."""
    reused: bool = field(default=False, compare=False)
    """Whether an earlier command measured it. Not stored."""
