"""The process between the harness and a workload: it isolates the workload and ends all of it.

Standard input carries the orders and then serves as a lifeline. When it closes, even because the
harness was killed, the workload's processes and its scratch folder go. Standard output carries reports.
Imports are kept few, since this starts once per probe.
"""

import marshal
import os
import select
import signal
import sys

from . import namespaces, shield

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_NO_NAMESPACES = 97


def _report(**message: object) -> None:
    try:
        os.write(1, ascii(message).encode() + b"\n")
    except BrokenPipeError:
        return


def _start(orders: "dict[str, Any]", unshielded: list[str]) -> int:
    copies = shield.copy(unshielded, orders["leave_out"], orders["scratch"])
    command = [*orders["runner"], *(shield.relocate(word, copies) for word in orders["arguments"])]
    pid = os.fork()
    if pid == 0:
        try:
            os.chdir(shield.relocate(orders["cwd"], copies))
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(2, 1)
            os.setpgid(0, 0)
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)
            os.execve(command[0], command, orders["variables"])
        except OSError as error:
            os.write(2, f"cannot start {command[0]}: {error}\n".encode())
        os._exit(127)
    return pid


def _supervise(orders: "dict[str, Any]", unshielded: list[str]) -> int | None:
    """Run the workload and reap until the lifeline closes. Returns its process group."""
    try:
        workload = _start(orders, unshielded)
    except shield.TooLargeToCopy as error:
        _report(event="too large", folder=str(error))
        return None
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while True:
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == workload:
                    _report(event="exit", status=os.waitstatus_to_exitcode(ended[1]))
        except ChildProcessError:
            pass
        if 0 in select.select([0, woken], [], [])[0]:
            return workload
        os.read(woken, 4096)


def _in_child(work: "Callable[[], int]") -> int:
    pid = os.fork()
    if pid == 0:
        status = 1
        try:
            status = work()
        except BaseException:
            sys.excepthook(*sys.exc_info())
        os._exit(status)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _run_isolated(orders: "dict[str, Any]") -> int:
    def as_init() -> int:
        try:
            namespaces.mount_proc()
            namespaces.mount_shared_memory()
        except OSError:
            return _NO_NAMESPACES
        folders = orders["shielded"]
        unshielded = shield.overlay(folders, orders["writable"], orders["scratch"]) if folders else []
        _report(event="isolation", namespaces=True)
        _supervise(orders, unshielded)
        return 0  # the kernel ends every process of a namespace with its PID 1

    try:
        namespaces.enter(own_network=not orders["network"])
    except OSError:
        return _NO_NAMESPACES
    return _in_child(as_init)


def _run_plain(orders: "dict[str, Any]") -> None:
    import contextlib

    import psutil

    _report(event="isolation", namespaces=False)
    if orders["must_isolate"]:
        return
    namespaces.adopt_orphans()
    group = _supervise(orders, orders["shielded"])
    if group is not None:
        with contextlib.suppress(OSError):
            os.killpg(group, signal.SIGKILL)
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with contextlib.suppress(psutil.Error):
                process.kill()
        with contextlib.suppress(ChildProcessError):
            os.waitpid(-1, 0)


def _remove(folder: str) -> None:
    # The workload, and the kernel's overlay code, leave folders that their owner may not list.
    os.chmod(folder, 0o700)
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False):
            _remove(entry.path)
        else:
            os.unlink(entry.path)
    os.rmdir(folder)


def main(scratch: str) -> None:
    try:
        orders = marshal.load(sys.stdin.buffer)
        # The attempt is made in a child, because a namespace that half works cannot be left again.
        if not orders["namespaces"] or _in_child(lambda: _run_isolated(orders)) == _NO_NAMESPACES:
            sys.path += orders["import_path"]
            _run_plain(orders)
    finally:
        _remove(scratch)
