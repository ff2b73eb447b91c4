"""What to tell the user about a probe besides its verdict: the next step after a failure, and what it could not see."""

import errno
from collections.abc import Iterator

from .._errors import BuildError
from .._model.limits import Limits
from .._model.remark import Remark, remark
from .._sources.launched.journal import Journal
from .._sources.launched.workload import Circumstances

_NETWORK_SIGNS = ("Network is unreachable", "name resolution", "Name or service not known", "Connection refused")
# An overlay cannot rename an existing folder, nor copy up a file of another user.
_SHIELD_SIGNS = (f"[Errno {errno.EXDEV}]", f"[Errno {errno.EOVERFLOW}]")


def failed_build(error: BuildError) -> Remark:
    failure = remark("did not build", error=str(error))
    return remark("needs another python", failure) if "Failed to build" in str(error) else failure


def with_likely_cause(failure: Remark, circumstances: Circumstances, limits: Limits) -> Remark:
    """`failure` is scrubbed."""
    error, is_shielded = failure.error, circumstances.isolated and not limits.in_place
    is_offline = circumstances.isolated and not limits.network
    if is_shielded and "Read-only file system" in error:
        failure = remark("wrote outside its folder", failure)
    if error.startswith("ModuleNotFoundError"):
        return remark("needs a package", failure)
    if is_offline and any(sign in error + circumstances.output for sign in _NETWORK_SIGNS):
        return remark("needs the network", failure)
    if is_shielded and any(sign in error for sign in _SHIELD_SIGNS):
        return remark("needs to write in place", failure)
    return remark("needs the home folder", failure) if "<scratch>/home/" in error else failure


def blind_spots(circumstances: Circumstances, journal: Journal) -> Iterator[Remark]:
    if journal.uncounted:
        yield remark("counters stepped aside", missed=sorted(journal.uncounted))
    if not circumstances.isolated:
        yield remark("no namespaces")
    if not circumstances.sees_anonymous_memory:
        yield remark("no proc")
    if circumstances.uses_gpu:
        yield remark("uses a gpu")
