"""What to tell the user about a probe besides its verdict: the next step after a failure, and what it could not see."""

import errno

from .._errors import BuildError
from .._model.limits import Limits
from .._privacy import scrub
from .._sources.launched.source import Recording

_NETWORK_SIGNS = ("Network is unreachable", "name resolution", "Name or service not known", "Connection refused")
# An overlay cannot rename an existing folder, nor copy up a file of another user.
_SHIELD_SIGNS = (f"[Errno {errno.EXDEV}]", f"[Errno {errno.EOVERFLOW}]")


def after_failed_build(error: BuildError) -> str:
    return " (another --python may have a wheel, or build it)" if "Failed to build" in str(error) else ""


def after_failed_run(recording: Recording, limits: Limits) -> str:
    error = recording.error or ""
    if error.startswith("ModuleNotFoundError"):
        return "; add the package that provides it with --with, or use your environment with --env"
    if recording.isolated and not limits.network and any(s in error + recording.output for s in _NETWORK_SIGNS):
        return "; workloads have no network unless you pass --network"
    if recording.isolated and not limits.in_place and any(sign in error for sign in _SHIELD_SIGNS):
        return "; the layer that discards its writes may be the cause, so try --in-place"
    if "<scratch>/home/" in scrub(error):
        return "; a workload's home folder is empty, so give a full path, or pass yours with --setenv HOME"
    return ""


def blind_spots(recording: Recording) -> tuple[str, ...]:
    notes = {
        "No Linux namespaces here: workloads can reach the network and write outside their folder, and "
        "files in /dev/shm are neither measured nor removed.": not recording.isolated,
        "No /proc here: memory is read from the resident size, which cannot tell a leak from a mapped file being "
        "read. Failed children and a plain script that hangs go unnoticed.": not recording.sees_anonymous_memory,
        "The workload uses a GPU. GPU memory is not measured.": recording.uses_gpu,
    }
    return tuple(note for note, applies in notes.items() if applies)
