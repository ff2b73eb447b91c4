"""Failures that may be the machine's or the moment's, and so are no fact about a release."""

import re
import signal

from .._model.remark import Remark

_STALLS = ("timed out", "hangs")
_SENT_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGXCPU)
# As a parent or a shell reports them.
_KILLED = {status for number in _SENT_FROM_OUTSIDE for status in (-number, 128 + number)}
# How the workload's own code hears of a stall, or of the end of a process that it started.
_SECOND_HAND = re.compile(
    r"time[ d-]*out|deadline|killed|SIG(KILL|TERM)|(code|status|signal|Exit):? (-9|-15|9|15|137|143)\b|\bdied\b"
    r"|terminated|exited unexpectedly|BrokenProcessPool|WorkerCrashed|EOFError|BrokenPipe|ConnectionReset"
    r"|MemoryError|Cannot allocate memory|KeyboardInterrupt",
    re.IGNORECASE,
)


def may_be_accident(failure: Remark | None) -> bool:
    if failure is None:
        return False
    if failure.kind in _STALLS or failure.facts.get("status") in _KILLED or _SECOND_HAND.search(failure.error):
        return True
    return may_be_accident(failure.cause)
