"""Find which release of which dependency introduced a memory leak.

    >>> import leakbisect
    >>> leakbisect.run("train.py", python="3.11").verdict
    'leak'

Each function does what the command of its name does, prints nothing, and returns the fields of its JSON.
`assert_no_leak` checks a callable in this process.
"""

from ._errors import LeakbisectError as Error

# Every probe's supervisor imports this package, so all else is loaded on first use. Even `typing` would be felt.
TYPE_CHECKING = False
_HOMES = {
    "._api.functions": ("diagnose", "run", "bisect", "diff", "screen", "explain", "audit", "judge"),
    "._model.findings": ("RunReport", "BisectReport", "DiffReport"),
    "._model.explanation": ("ExplainReport",),
    "._model.diagnosis": ("DiagnoseReport",),
    "._model.suite": ("ScreenReport",),
    "._model.audit": ("AuditReport",),
    "._check.assertion": ("assert_no_leak", "CouldNotTell"),
    "._model.check": ("LeakCheck",),
}

__all__ = [
    "AuditReport",
    "BisectReport",
    "CouldNotTell",
    "DiagnoseReport",
    "DiffReport",
    "Error",
    "ExplainReport",
    "LeakCheck",
    "RunReport",
    "ScreenReport",
    "assert_no_leak",
    "audit",
    "bisect",
    "diagnose",
    "diff",
    "explain",
    "judge",
    "run",
    "screen",
]

if TYPE_CHECKING:
    from ._api.functions import audit, bisect, diagnose, diff, explain, judge, run, screen
    from ._check.assertion import CouldNotTell, assert_no_leak
    from ._model.audit import AuditReport
    from ._model.check import LeakCheck
    from ._model.diagnosis import DiagnoseReport
    from ._model.explanation import ExplainReport
    from ._model.findings import BisectReport, DiffReport, RunReport
    from ._model.suite import ScreenReport
else:

    def __getattr__(name):
        from importlib import import_module

        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(module, __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return [*__all__, *(name for name in globals() if name.startswith("__"))]
