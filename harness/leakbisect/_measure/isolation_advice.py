"""Which failures the isolation may have caused, and what it could not keep apart."""

import errno
from collections.abc import Iterator

from .._model.limits import Limits
from .._model.remark import Remark, remark
from .._sources.launched.isolation import Isolation

_NETWORK_SIGNS = ("Network is unreachable", "name resolution", "Name or service not known", "Connection refused")
# An overlay cannot rename an existing folder, nor copy up a file of another user.
_SHIELD_SIGNS = (f"[Errno {errno.EXDEV}]", f"[Errno {errno.EOVERFLOW}]")


def with_likely_cause(failure: Remark, isolation: Isolation, output: str, limits: Limits) -> Remark:
    """`failure` is scrubbed."""
    error, is_shielded = failure.error, isolation.has_namespaces and not limits.in_place
    is_offline = isolation.has_namespaces and not limits.network
    if is_shielded and "Read-only file system" in error:
        failure = remark("wrote outside its folder", failure)
    if is_offline and any(sign in error + output for sign in _NETWORK_SIGNS):
        return remark("needs the network", failure)
    if is_shielded and any(sign in error for sign in _SHIELD_SIGNS):
        return remark("needs to write in place", failure)
    return remark("needs the home folder", failure) if "<scratch>/home/" in error else failure


def gaps(isolation: Isolation) -> Iterator[Remark]:
    if not isolation.has_namespaces:
        yield remark("no namespaces")
