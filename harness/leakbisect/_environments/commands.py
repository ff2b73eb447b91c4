"""Runs installers: bounded in time, cancellable, and ended with all that they started."""

import os
import re
import selectors
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile
from pathlib import Path

from .._errors import BuildError, Cancelled, OutsideError
from .._privacy import scrub

BUILD_TIMEOUT = 900
_GUARD = Path(__file__).with_name("guard.py")
_OUTPUT_KEPT = 1 << 18
_NETWORK_FAULT = re.compile(
    r"error sending request|request failed after|HTTP status server error|429 Too Many|dns error"
    r"|connection (refused|reset|closed)|operation timed out|network timeout|error decoding response body"
    r"|401 Unauthorized|403 Forbidden|authentication credentials|network (connectivity is|was) disabled"
    r"|invalid peer certificate|end of file before message length|408 Request Timeout|407 Proxy"
    r"|error reading a body from connection|too many retries|not found in the cache"
    r"|fatal: unable to access|could not resolve host|connection timed out|could not read from remote repository",
    re.IGNORECASE,
)
_KILLED = re.compile(r"\bKilled\b|SIGKILL|signal:? 9\b|exit (code|status):? (137|-9)\b")
_FULL_DISK = re.compile(r"No space left on device|Disk quota exceeded")
# Build scripts are strangers' code, so they get what compilers and downloads need, and no more.
_PASSED = re.compile(
    r"PATH|HOME|USER|LANG|LC_\w+|TMPDIR|XDG_\w+|NETRC|SSL_CERT_\w+|\w+_CA_BUNDLE|(?i:(https?|all|no)_proxy)"
    r"|CC|CXX|FC|(C|CXX|CPP|LD)FLAGS|CPATH|(LD_)?LIBRARY_PATH|PKG_CONFIG_PATH|CARGO_HOME|RUSTUP_HOME"
    r"|SSH_AUTH_SOCK|GIT_SSL_CAINFO|OPENBLAS_(CORETYPE|L2_SIZE)|CONDA_OVERRIDE_\w+"
    r"|UV_(OFFLINE|NATIVE_TLS|SYSTEM_CERTS|HTTP_\w+|KEYRING_PROVIDER|INSECURE_HOST|CONCURRENT_\w+|TORCH_BACKEND)"
)


class TookTooLong(BuildError):
    pass


def is_cut_short(error: BuildError) -> bool:
    return any(isinstance(each, TookTooLong) for each in (error, error.__cause__)) or bool(_KILLED.search(error.output))


def _summary(output: str) -> str:
    text = " ".join(output.split())
    if "No solution found" in text:
        return text[text.index("No solution found") :].partition(" hint:")[0][:400]
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    if "[stdout]" in lines or "[stderr]" in lines:
        # A build script's last words name the cause; uv's own only say that it failed.
        script = [line for line in takewhile(lambda line: not line.startswith("hint:"), lines) if line[0] != "["]
        return f"{lines[0]}: {script[-1]}"[:400]
    errors = [line for line in lines if re.search(r"(?i)error|failed|cause", line)]
    return " ".join(dict.fromkeys([*errors[:1], *errors[-1:]] or lines[-1:]))[:400]


def _listen(streams: list[int], cancel: threading.Event) -> list[str]:
    """The end of what comes on each stream, until the last one, the guard's, has spoken."""
    deadline, heard = time.monotonic() + BUILD_TIMEOUT, dict.fromkeys(streams, b"")
    with selectors.DefaultSelector() as selector:
        for stream in streams:
            selector.register(stream, selectors.EVENT_READ)
        while True:
            is_over = streams[-1] not in selector.get_map()
            ready = selector.select(0 if is_over else 0.05)
            if is_over and not ready:
                return [heard[stream].decode(errors="replace") for stream in streams]
            for key, _ in ready:
                if data := os.read(key.fd, 1 << 16):
                    heard[key.fd] = (heard[key.fd] + data)[-_OUTPUT_KEPT:]
                else:
                    selector.unregister(key.fd)
            if cancel.is_set():
                raise Cancelled
            if time.monotonic() > deadline:
                raise TookTooLong(f"installing took over {BUILD_TIMEOUT} s")


def run_installer(
    command: Sequence[str | Path],
    cwd: Path,
    variables: Mapping[str, str],
    cancel: threading.Event,
    downloads: bool = True,
    sift: Callable[[str], str] = str,
) -> str:
    """Returns standard output. A failure is a BuildError, unless the network or the machine caused it.

    Without `downloads`, the installer itself needs no network, so complaints about one are a build script's.
    `sift` hears standard error, and returns the part that tells of a failure.
    """
    inherited = {name: value for name, value in os.environ.items() if _PASSED.fullmatch(name)}
    lifeline, theirs = socket.socketpair()
    with theirs:
        guard = subprocess.Popen(
            [sys.executable, "-I", "-S", _GUARD, *command],
            cwd=cwd,
            env={**inherited, **variables},
            stdin=theirs.fileno(),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    with guard, lifeline:
        assert guard.stdout and guard.stderr
        printed, complaints, status = _listen([s.fileno() for s in (guard.stdout, guard.stderr, lifeline)], cancel)
    complaints = sift(complaints)
    if status == "0":
        return printed
    output = scrub((printed[-2000:] + complaints)[-8000:])
    if _FULL_DISK.search(output):
        raise OutsideError("the disk is full. Free some space (`leakbisect cache prune`), then run the command again.")
    if not status.isdigit():
        raise OutsideError(
            f"the installer was killed by a signal, perhaps for lack of memory. {_summary(output)}\nRun the "
            "command again, with fewer --jobs; finished probes are kept."
        )
    # What a build script printed is about the release, even when it tried to download something.
    if downloads and (fault := _NETWORK_FAULT.search(" ".join(re.split(r"\[std(?:out|err)\]", output)[0].split()))):
        summary = _summary(output)
        summary += "" if fault[0] in summary else f" ({fault[0]})"  # uv names a refusal only in a hint
        raise OutsideError(
            f"a download failed: {summary}\nCheck the network and your index settings, then run the "
            "command again; finished probes are kept."
        )
    raise BuildError(_summary(output), output)
