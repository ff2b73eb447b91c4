"""Runs one command in a process of its own, and turns its reply into a report or an error."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from .._errors import InputError, OutsideError
from .report import CommandReport

Reported = TypeVar("Reported", bound=CommandReport)

_SOURCE_ROOT = Path(__file__).parents[2]
# This very copy of the package. PYTHONPATH would do that too, but the workload would inherit it.
_WORKER = (
    "import sys; sys.path.insert(0, sys.argv[1]); import leakbisect; del sys.path[0]; "
    "from leakbisect._api import worker; worker.serve(int(sys.argv[2]))"
)
_ERRORS = {2: InputError, 125: OutsideError}
_INTERRUPTED = 130


def _variables() -> dict[str, str]:
    """The active environment is the caller's own, though a notebook's server was started from another."""
    foreign = {name for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(name) != sys.prefix}
    return {name: value for name, value in os.environ.items() if name not in foreign}


def _ask(request: dict[str, Any]) -> tuple[bytes, str]:
    """The reply, and all that was printed. The request may hold secrets, so it is not among the arguments."""
    theirs, ours = os.pipe()
    command, pipe = [sys.executable, "-P", "-c", _WORKER, str(_SOURCE_ROOT), str(theirs)], subprocess.PIPE
    with (
        open(theirs, "rb"),
        open(ours, "wb", buffering=0) as lifeline,  # the worker ends when it is written to, or we are killed
        subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, pass_fds=[theirs], env=_variables(), start_new_session=True
        ) as worker,
    ):
        try:
            reply, printed = worker.communicate(json.dumps(request).encode() + b"\n")
        except BaseException:
            lifeline.write(b".")
            worker.communicate()  # until its probes have ended
            raise
    return reply, printed.decode(errors="replace")


def call(words: list[str], kind: type[Reported], needs_folder: bool) -> Reported:
    """With `needs_folder`, the command gets a results folder that is thrown away."""
    # The caller may have put our dependencies on its path. Its own modules must not hide them, so they come last.
    import_path = [os.path.abspath(entry) for entry in sys.path if entry]
    text, printed = _ask({"words": words, "needs_folder": needs_folder, "import_path": import_path})
    if not text:
        raise OutsideError(
            f"the process for `leakbisect {words[0]}` ended without an answer, perhaps killed for lack of memory. "
            f"Call it again; finished probes are kept.\n{printed[-2000:]}".rstrip()
        )
    reply = json.loads(text)
    status, folder = reply["status"], reply["folder"]
    output = "".join(line for line in printed.splitlines(keepends=True) if not (folder and folder in line))
    if reply["failure"] is None:
        return msgspec.convert({**json.loads(reply["document"]), "status": status, "output": output}, kind)
    if status == _INTERRUPTED:
        raise OutsideError(f"`leakbisect {words[0]}` was {reply['failure']}")
    if status in _ERRORS:
        raise _ERRORS[status](reply["failure"])
    raise RuntimeError(f"`leakbisect {words[0]}` failed:\n{output[-8000:]}")
