"""Starts the supervisor for one probe, with an allow-listed environment and a scratch folder."""

import base64
import contextlib
import errno
import marshal
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ... import _cache
from ..._model.limits import Limits
from ..._workload import Workload
from .headroom import full_disk
from .launch import INSIDE, Launch
from .variables import variables_of

_SOURCE_ROOT = Path(__file__).parents[3]
_SUPERVISOR = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from leakbisect._sources.launched import supervisor; supervisor.main(sys.argv[2])"
)
# Socket paths end at about 100 bytes, and workloads make their own below TMPDIR.
_LONGEST_TEMPORARY_PATH = 24
_PROJECT_SIGNS = (".git", "pyproject.toml", "setup.py")
_MOST_LINKS = 32


@dataclass(frozen=True)
class Sandbox:
    supervisor: subprocess.Popen[bytes]
    listener: socket.socket
    scratch: Path


def switched_off(feature: str) -> bool:
    """Lets the tests exercise the fallbacks for `namespaces` and `proc` on a machine that has both."""
    return sys.platform != "linux" or feature in os.environ.get("_LEAKBISECT_WITHOUT", "").split(",")


def _variables(launch: Launch, limits: Limits, scratch: Path) -> Mapping[str, str]:
    return {
        "HOME": str(scratch / "home"),
        "TMPDIR": str(scratch / "t"),
        **variables_of(launch),
        "_LEAKBISECT_SOCKET": str(scratch / "socket"),
        "_LEAKBISECT_MAIN": "1",
        **({"_LEAKBISECT_JOURNAL": str(scratch / "journal")} if launch.journal else {}),
        # In a search, a buffer that every environment shares cancels out.
        **({} if limits.is_compared or limits.peak else {"_LEAKBISECT_BUFFERS": "1"}),
    }


def _written_to(workload: Workload) -> list[str]:
    """Folders beyond its own that a workload is likely to write to: its project, links, and its arguments."""
    own = {workload.cwd, workload.folder}
    found = {
        next((above for above in folder.parents if any(os.path.exists(above / n) for n in _PROJECT_SIGNS)), folder)
        for folder in own
    }
    for folder in own:
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            links = (entry.path for entry in entries if entry.is_symlink() and entry.is_dir())
            found |= {Path(os.path.realpath(link)) for link in islice(links, _MOST_LINKS)}
    for word in (word.rpartition("=")[2] for word in workload.arguments if os.sep in word):
        path = Path(os.path.realpath(workload.cwd / word))
        found.add(next(folder for folder in (path, *path.parents) if os.path.isdir(folder)))
    return [str(folder) for folder in found - own if not str(folder).startswith(("/dev", "/proc", "/sys"))]


def _orders(workload: Workload, launch: Launch, limits: Limits, scratch: Path) -> dict[str, object]:
    ours = [launch.own_folder, _cache.root() / "prefixes"] if launch.own_folder else []
    own, likely = [str(workload.cwd), str(workload.folder)], sorted(_written_to(workload))
    return {
        "runner": [str(launch.python), str(INSIDE / "leakbisect_runner.py"), workload.form],
        "arguments": list(workload.words),
        "cwd": str(workload.cwd),
        "variables": _variables(launch, limits, scratch),
        "scratch": str(scratch),
        "shielded": [] if limits.in_place else own,
        "likely": likely,
        "watched": [*own, *likely] if launch.journal else [],
        "writable": [str(folder) for folder in ours if folder.exists()],
        "leave_out": [str(_cache.root())],
        "network": limits.network,
        "must_isolate": limits.needs_isolation and not limits.network,
        "namespaces": not switched_off("namespaces"),
        "adopt": not switched_off("proc"),
        "import_path": sys.path,
    }


@contextlib.contextmanager
def started(workload: Workload, launch: Launch, limits: Limits) -> Iterator[Sandbox]:
    """On leaving, every process of the workload has ended and the scratch folder is gone."""
    temporary = os.path.realpath(tempfile.gettempdir())
    parent = temporary if len(os.fsencode(temporary)) <= _LONGEST_TEMPORARY_PATH else os.path.realpath("/tmp")
    scratch = Path(parent, f"leakbisect-{base64.b32encode(secrets.token_bytes(5)).decode().lower()}")
    command = [sys.executable, "-I", "-S", "-c", _SUPERVISOR, str(_SOURCE_ROOT), str(scratch)]
    pipe = subprocess.PIPE
    with (
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env={}, start_new_session=True) as supervisor,
        socket.socket(socket.AF_UNIX) as listener,
        contextlib.ExitStack() as files,
    ):
        assert supervisor.stdin
        try:
            try:
                # Only now, so that there is no moment when the folder has nobody to remove it.
                for folder in (scratch, scratch / "home", scratch / "t"):
                    folder.mkdir(0o700)
                # Held open, to be read when the workload can add no more and the folder is gone.
                written = files.enter_context(open(scratch / "journal", "x+b"))
                listener.bind(str(scratch / "socket"))
            except OSError as error:
                raise full_disk(scratch) if error.errno in (errno.ENOSPC, errno.EDQUOT) else error from None
            listener.listen(128)
            supervisor.stdin.write(marshal.dumps(_orders(workload, launch, limits, scratch)))
            supervisor.stdin.flush()
            yield Sandbox(supervisor, listener, scratch)
        finally:
            with contextlib.suppress(BrokenPipeError):
                supervisor.stdin.close()
            if supervisor.wait():
                shutil.rmtree(scratch, ignore_errors=True)
        if launch.journal:
            launch.journal.take_in(written.read(), scratch)
