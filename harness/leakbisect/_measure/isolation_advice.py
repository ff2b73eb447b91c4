"""Which failures the isolation may have caused, and what it could not keep apart."""

import errno
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from .._model.limits import Limits
from .._model.remark import Remark, remark
from .._sources.launched.isolation import Isolation

_NETWORK_SIGNS = ("Network is unreachable", "name resolution", "Name or service not known", "Connection refused")
# An overlay cannot rename an existing folder, nor copy up a file of another user.
_SHIELD_SIGNS = (f"[Errno {errno.EXDEV}]", f"[Errno {errno.EOVERFLOW}]")
# The second is SQLite's.
_REFUSAL_SIGNS = ("Read-only file system", "readonly database")
# The value of each that withholds namespaces, and one that allows them.
_SETTINGS = {
    "user.max_user_namespaces": ("0", "15000"),
    "kernel.unprivileged_userns_clone": ("0", "1"),
    "kernel.apparmor_restrict_unprivileged_userns": ("1", "0"),
}
_CONTAINER_SIGNS = (".dockerenv", "run/.containerenv", "run/secrets/kubernetes.io")


def with_likely_cause(failure: Remark, isolation: Isolation, output: str, limits: Limits) -> Remark:
    """`failure` is scrubbed."""
    error, is_shielded = failure.error, isolation.refuses_writes and not limits.in_place
    is_offline = isolation.has_namespaces and not limits.network
    # Landlock, when it is alone, refuses as a file's mode would.
    signs = (*_REFUSAL_SIGNS, *[f"[Errno {errno.EACCES}]"] * (isolation.is_copied and not isolation.has_namespaces))
    if is_shielded and any(sign in error for sign in signs):
        failure = remark("wrote outside its folder", failure)
    if is_offline and any(sign in error + output for sign in _NETWORK_SIGNS):
        return remark("needs the network", failure)
    if is_shielded and any(sign in error for sign in _SHIELD_SIGNS):
        return remark("needs to write in place", failure)
    if "<scratch>/home/" in error:
        return remark("needs the home folder", failure)
    is_missed = isolation.is_copied and error.startswith("FileNotFoundError") and "../" in error
    return remark("not in the copy", failure) if is_missed else failure


def what_withholds_namespaces(root: Path = Path("/")) -> str | None:
    """A kernel setting with the value that it needs, or `container`."""
    withholding = [
        f"{name}={allowing}"
        for name, (refusing, allowing) in _SETTINGS.items()
        if os.access(path := root / "proc/sys" / name.replace(".", "/"), os.R_OK)
        and path.read_text().strip() == refusing
    ]
    # A container shows the settings of its host, which are not what stops it.
    return (
        "container" if any(os.path.exists(root / sign) for sign in _CONTAINER_SIGNS) else " ".join(withholding) or None
    )


def gaps(isolation: Isolation) -> Iterator[Remark]:
    if isolation.has_namespaces:
        if isolation.writes_to_tmp:
            yield remark("tmp is written to")
    elif sys.platform == "linux":
        yield remark("no namespaces, by a setting", refuses=isolation.refuses_writes, cure=what_withholds_namespaces())
    else:
        yield remark("no namespaces")
    if isolation.is_copied:
        yield remark("runs in a copy", lacks_home=isolation.lacks_home)
