"""Starts the warden for one probe, with an allow-listed environment and a scratch folder."""

import contextlib
import marshal
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from .. import _cache
from .._workload import Workload
from .limits import Limits

INSIDE = Path(__file__).with_name("inside")
_SOURCE_ROOT = Path(__file__).parents[2]
_ALLOWED = (
    *("LANG", "LC_ALL", "LC_CTYPE", "TZ", "USER", "LOGNAME"),
    # Without these, older OpenBLAS builds crash on processors that they misjudge.
    *("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"),
)
_WARDEN = "import sys; sys.path.append(sys.argv[1]); from leakbisect._probe import warden; warden.main(sys.argv[2])"
# Socket paths end at about 100 bytes, and workloads make their own below TMPDIR.
_LONGEST_TEMPORARY_PATH = 24


@dataclass(frozen=True)
class Launch:
    """An interpreter to run a workload with."""

    python: Path
    search_path: tuple[Path, ...] = ()
    variables: tuple[tuple[str, str], ...] = ()
    own_folder: Path | None = None
    """Our environment's folder, which takes bytecode. None for the user's, which is never written to."""


@dataclass(frozen=True)
class Sandbox:
    warden: subprocess.Popen[bytes]
    listener: socket.socket


def switched_off(feature: str) -> bool:
    """Lets the tests exercise the fallbacks for `namespaces` and `proc` on a machine that has both."""
    return sys.platform != "linux" or feature in os.environ.get("_LEAKBISECT_WITHOUT", "").split(",")


def inherited_variables() -> dict[str, str]:
    return {name: os.environ[name] for name in _ALLOWED if name in os.environ}


def _variables(launch: Launch, scratch: Path) -> Mapping[str, str]:
    search_path = [*map(str, launch.search_path), os.environ.get("PATH", os.defpath)]
    variables = {
        "LANG": "C.UTF-8",
        **inherited_variables(),
        "PATH": os.pathsep.join(search_path),
        "HOME": str(scratch / "home"),
        "TMPDIR": str(scratch / "t"),
        "MPLBACKEND": "Agg",
        **({} if launch.own_folder else {"PYTHONDONTWRITEBYTECODE": "1"}),
        **dict(launch.variables),
        "_LEAKBISECT_SOCKET": str(scratch / "socket"),
        "_LEAKBISECT_MAIN": "1",
    }
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, [str(INSIDE), variables.get("PYTHONPATH")]))
    # The user's own interpreter may keep its packages below their real home.
    if launch.own_folder is None:
        variables.setdefault("PYTHONUSERBASE", os.environ.get("PYTHONUSERBASE", str(Path.home() / ".local")))
    return variables


@contextlib.contextmanager
def started(workload: Workload, launch: Launch, limits: Limits) -> Iterator[Sandbox]:
    """On leaving, every process of the workload has ended and the scratch folder is gone."""
    parent = None if len(tempfile.gettempdir()) <= _LONGEST_TEMPORARY_PATH else "/tmp"
    scratch = Path(tempfile.mkdtemp(prefix="leakbisect-", dir=parent)).resolve()
    command = [sys.executable, "-I", "-S", "-c", _WARDEN, str(_SOURCE_ROOT), str(scratch)]
    pipe = subprocess.PIPE
    with (
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env={}, start_new_session=True) as warden,
        socket.socket(socket.AF_UNIX) as listener,
    ):
        assert warden.stdin
        try:
            (scratch / "home").mkdir()
            (scratch / "t").mkdir()
            listener.bind(str(scratch / "socket"))
            listener.listen(128)
            orders = {
                "runner": [str(launch.python), str(INSIDE / "leakbisect_runner.py"), workload.form],
                "arguments": [str(workload.script), *workload.arguments],
                "cwd": str(workload.cwd),
                "variables": _variables(launch, scratch),
                "scratch": str(scratch),
                "shielded": [] if limits.in_place else [str(workload.cwd), str(workload.script.parent)],
                "writable": [str(launch.own_folder)] if launch.own_folder else [],
                "leave_out": [str(_cache.root())],
                "network": limits.network,
                "must_isolate": limits.needs_isolation and not limits.network,
                "namespaces": not switched_off("namespaces"),
                "import_path": sys.path,
            }
            warden.stdin.write(marshal.dumps(orders))
            warden.stdin.flush()
            yield Sandbox(warden, listener)
        finally:
            warden.stdin.close()
            warden.wait()
