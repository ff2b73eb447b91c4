"""Runs installers: bounded in time, cancellable, and ended with all that they started."""

import contextlib
import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from .._errors import BuildError, Cancelled, OutsideError
from .._privacy import scrub

BUILD_TIMEOUT = 900
_NETWORK_FAULT = re.compile(
    r"error sending request|request failed after|HTTP status server error|429 Too Many|dns error"
    r"|connection (refused|reset|closed)|operation timed out|network timeout|error decoding response body"
    r"|401 Unauthorized|403 Forbidden|authentication credentials|network (connectivity is|was) disabled"
    r"|invalid peer certificate|end of file before message length",
    re.IGNORECASE,
)
_FULL_DISK = re.compile(r"No space left on device|Disk quota exceeded")
# Build scripts are strangers' code, so they get what compilers and downloads need, and no more.
_PASSED = re.compile(
    r"PATH|HOME|USER|LANG|LC_\w+|TMPDIR|XDG_\w+|NETRC|SSL_CERT_\w+|\w+_CA_BUNDLE|(?i:(https?|all|no)_proxy)"
    r"|CC|CXX|FC|(C|CXX|CPP|LD)FLAGS|CPATH|(LD_)?LIBRARY_PATH|PKG_CONFIG_PATH|CARGO_HOME|RUSTUP_HOME"
    r"|SSH_AUTH_SOCK|GIT_SSL_CAINFO|OPENBLAS_(CORETYPE|L2_SIZE)|CONDA_OVERRIDE_\w+"
    r"|UV_(OFFLINE|NATIVE_TLS|SYSTEM_CERTS|HTTP_\w+|LINK_MODE|KEYRING_PROVIDER|INSECURE_HOST|CONCURRENT_\w+|TORCH_BACKEND)"
)


class TookTooLong(BuildError):
    pass


def _summary(output: str) -> str:
    text = " ".join(output.split())
    if "No solution found" in text:
        return text[text.index("No solution found") :].partition(" hint:")[0][:400]
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    errors = [line for line in lines if re.search(r"(?i)error|failed|cause", line)]
    return " ".join(dict.fromkeys([*errors[:1], *errors[-1:]] or lines[-1:]))[:400]


def run_installer(
    command: Sequence[str | Path], cwd: Path, variables: Mapping[str, str], cancel: threading.Event
) -> str:
    """Returns standard output. A failure is a BuildError, unless the network or the disk caused it."""
    inherited = {name: value for name, value in os.environ.items() if _PASSED.fullmatch(name)}
    deadline = time.monotonic() + BUILD_TIMEOUT
    with subprocess.Popen(
        command,
        cwd=cwd,
        env={**inherited, **variables},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            while True:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    printed, complaints = process.communicate(timeout=0.05)
                    break
                if cancel.is_set():
                    raise Cancelled
                if time.monotonic() > deadline:
                    raise TookTooLong(f"installing took over {BUILD_TIMEOUT} s")
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
    if process.returncode == 0:
        return printed
    output = scrub((printed[-2000:] + complaints)[-8000:])
    if _FULL_DISK.search(output):
        raise OutsideError("the disk is full. Free some space (`leakbisect cache prune`), then run the command again.")
    # What a build script printed is about the release, even when it tried to download something.
    if process.returncode < 0 or _NETWORK_FAULT.search(" ".join(re.split(r"\[std(?:out|err)\]", output)[0].split())):
        raise OutsideError(
            f"a download failed: {_summary(output)}\nCheck the network and your index settings, then run the "
            "command again; finished probes are kept."
        )
    raise BuildError(_summary(output), output)
