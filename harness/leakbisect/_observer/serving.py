"""Answers one check after another, until the host ends."""

import contextlib
import dataclasses
import json
import shutil
import socket
from pathlib import Path

import psutil

from .._errors import OutsideError
from .._model.check import ANSWER_FILE, REQUEST_FILE, CheckRequest, LeakCheck
from .._model.remark import verbatim
from .._model.series import Series
from .._model.verdict import Verdict
from .._report.checks import check_of
from .._sources.launched.workload import LaunchedWorkload
from .._sources.source import Recording, record
from .._verdict import checks
from .._verdict.rule import judge
from .host import CheckOver, HostChannel, HostEnded, limits_for, source_of


def _verdict(recording: Recording, request: CheckRequest) -> Verdict:
    return judge(recording.series, recording.ending, recording.failure, checks.criteria_for(request))


def _recorded(source: LaunchedWorkload, request: CheckRequest) -> Recording:
    recording = record(source, checks.longest(request), lambda series: checks.has_seen_enough(series, request))
    if recording.ending != "failed" and (lost := source.lost_work(is_over=True)):
        return recording if _verdict(recording, request).kind == "leak" else Recording(recording.series, "failed", lost)
    if recording.ending != "failed" and checks.result_of(_verdict(recording, request), request) != "no leak":
        source.weigh_buffers(recording.series, is_growing=True)
    return recording


def _checked(channel: HostChannel, request: CheckRequest) -> LeakCheck:
    limits = limits_for(channel, checks.longest(request), request.horizon)
    recording = _recorded(source_of(channel, request.name, limits), request)
    verdict = _verdict(recording, request)
    if checks.result_of(verdict, request) != "leak":
        return check_of(request, recording.series, verdict)
    # Slow to import, and most checks are clean.
    from .tracing import explained

    return check_of(request, recording.series, verdict, explained(channel, request.name, limits, recording, verdict))


def _answer(channel: HostChannel) -> None:
    channel.wait_for_a_check()
    request = CheckRequest(**json.loads((channel.scratch / REQUEST_FILE).read_bytes()))
    try:
        found = _checked(channel, request)
    except OutsideError as error:
        found = check_of(request, Series("step"), Verdict("untestable", "step", reason=verbatim(str(error))))
    (channel.scratch / ANSWER_FILE).write_text(json.dumps(dataclasses.asdict(found)))
    channel.tell_main("done")
    while True:
        channel.receive(1)


def serve(listening_fd: int, host_pid: int) -> None:
    """After a fault of ours the folder stays, with the traceback for the host to show."""
    listener = socket.socket(fileno=listening_fd)
    with contextlib.suppress(HostEnded, psutil.NoSuchProcess):
        channel = HostChannel(listener, host_pid)
        while True:
            with contextlib.suppress(CheckOver):
                _answer(channel)
    shutil.rmtree(Path(listener.getsockname()).parent, ignore_errors=True)
