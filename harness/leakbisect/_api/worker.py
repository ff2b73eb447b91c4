"""The process that runs one call's command. It reads a request from standard input, and replies on standard output."""

import contextlib
import io
import json
import os
import signal
import sys
import tempfile
import threading


def _end_with_the_caller(lifeline: int) -> None:
    os.read(lifeline, 1)
    os.kill(os.getpid(), signal.SIGTERM)


def _prepare(lifeline: int) -> None:
    """Undoes what the caller's own settings would hand down."""
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    for number in (signal.SIGTERM, signal.SIGCHLD):
        signal.signal(number, signal.SIG_DFL)
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE"):  # a notebook sets the first
        os.environ.pop(name, None)
    assert isinstance(sys.stderr, io.TextIOWrapper)
    sys.stderr.reconfigure(encoding="utf-8", errors="backslashreplace")
    os.set_inheritable(lifeline, False)
    threading.Thread(target=_end_with_the_caller, args=[lifeline], daemon=True).start()


def serve(lifeline: int) -> None:
    _prepare(lifeline)
    request = json.loads(sys.stdin.readline())
    sys.path += [entry for entry in request["import_path"] if entry not in sys.path]
    from .._cli.main import execute

    name, *words = request["words"]
    failures: list[str] = []
    with open(os.dup(1), "w") as replies, contextlib.ExitStack() as stack:
        os.dup2(2, 1)  # what a library prints must not spoil the reply
        document = stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        folder = request["needs_folder"] and stack.enter_context(tempfile.TemporaryDirectory(prefix="leakbisect-"))
        status = execute([name, "--json", *["--results", folder] * bool(folder), *words], failures.append)
        failure = failures[0] if failures else None
        json.dump({"status": status, "document": document.getvalue(), "failure": failure, "folder": folder}, replies)
