"""Takes secrets and local paths out of what is stored of a job: its command, its messages and its processes."""

import functools
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from .._model.series import Series, Share, Track
from .._model.verdict import Verdict
from .._privacy import Eraser, Redactor, join_redacted, scrub, string_literals
from .job import Job

# The `NAME` of `child (NAME)` or `child (NAME, pid 7)`.
_NAME_IN_A_LABEL = re.compile(r"(?s)(?<=\()(?!pid \d+\)$).+?(?=(?:, pid \d+)?\)$)")
_MAX_COMMAND_LENGTH = 300


def redactor_for(job: Job, programs: Iterable[Path] = ()) -> Redactor:
    workload = job.workload
    public = string_literals(workload.source)
    if job.has_public_arguments:
        public = public.union(workload.arguments, [workload.entry.partition("[")[2].removesuffix("]")])
    return Redactor([workload.cwd, workload.folder], public, programs)


@dataclass(frozen=True)
class RedactedStart:
    """What may be stored of how a job is started."""

    entry: str
    arguments: tuple[str, ...]
    url: str
    withheld: dict[str, str]
    """The placeholder of each value that was left out of those, and of the user's variables."""


def redacted_start(job: Job) -> RedactedStart:
    # Jobs that differ only in these two fields are equal, so they are added to the cache's key.
    return _redacted_start(job, job.private_variables, job.has_public_arguments)


@functools.lru_cache(maxsize=16)
def _redacted_start(job: Job, *_more_key: object) -> RedactedStart:
    workload, redactor = job.workload, redactor_for(job)
    if workload.form == "command":
        entry, *arguments = redactor.command((workload.entry, *workload.arguments))
    else:
        file, is_test, test = workload.entry.partition("::")
        entry = scrub(file, {str(workload.folder): "."}) + is_test + redactor.test(test)
        arguments = [*redactor.arguments(workload.arguments)]
    url = redactor.url(workload.client.url) if workload.client and workload.client.url else ""
    variables = redactor.variables({name: value for name, value in job.variables if name in job.private_variables})
    return RedactedStart(entry, tuple(arguments), url, redactor.withheld | variables)


def scrubbed_for(job: Job, text: str) -> str:
    """Erases secrets from text for the terminal and the cache. The user's paths stay, since failures name them."""
    secrets = {value: name for value, name in redacted_start(job).withheld.items() if not value.startswith(("/", "."))}
    return scrub(text, {str(job.workload.folder): ".", **secrets}, job.workload.source)


def eraser_for(job: Job) -> Eraser:
    """Erases even fragments of the job's secrets, for the names that a workload gives its processes."""
    secrets = redactor_for(job).variables(dict(job.inherited)) | redacted_start(job).withheld
    return Eraser(secrets, public=[job.workload.source])


def published_variables(job: Job) -> tuple[str, ...]:
    """The inherited variables, each with its value if that may be stored."""
    inherited = ((name, value) for name, value in job.inherited if name not in dict(job.variables))
    return tuple(
        name if redactor_for(job).setting(name, value) is None else f"{name}={value}" for name, value in inherited
    )


def with_scrubbed_names(job: Job, series: Series) -> Series:
    def scrubbed(share: Share) -> Share:
        lines = tuple((place, scrubbed_for(job, text)) for place, text in share.added_at)
        return replace(share, name=scrubbed_for(job, share.name), added_at=lines)

    return replace(
        series,
        buffers=tuple(replace(buffer, name=scrubbed_for(job, buffer.name)) for buffer in series.buffers),
        shares=tuple(map(scrubbed, series.shares)),
    )


class ProcessRedaction:
    """Redacts the processes of a series in two steps, before and after it is judged.

    Labels go first, since the verdict quotes them. Commands go last, since the rule groups processes by them.
    """

    def __init__(self, new_redactor: Callable[[], Redactor], erase: Eraser | None = None) -> None:
        """`erase` cleans the names that code gives its processes. Without it, only a program's name is kept."""
        self._new_redactor, self._erase = new_redactor, erase
        self._commands: dict[tuple[str, ...], str] = {}

    def _command(self, track: Track) -> str:
        if track.words not in self._commands:
            words = self._new_redactor().process(track.words)
            self._commands[track.words] = join_redacted(word.removeprefix("./") for word in words)[:_MAX_COMMAND_LENGTH]
        return self._commands[track.words]

    def _label(self, track: Track) -> str:
        def name(found: re.Match[str]) -> str:
            if found[0] in self._command(track):
                return found[0]
            # A process that sets its title is named after the start of that.
            is_title = any(word.startswith(found[0]) for word in track.words)
            program = self._command(track).partition(" ")[0].rstrip(":") or "<title>"
            return self._erase(scrub(found[0])) if self._erase and not is_title else program

        return _NAME_IN_A_LABEL.sub(name, track.label)

    def redact_labels(self, series: Series) -> Series:
        """Redacts labels. Commands lose their folders, or workers with temporary ones would all differ."""
        tracks = [
            replace(track, label=self._label(track), command=" ".join(map(os.path.basename, track.words)))
            for track in series.processes
        ]
        return replace(series, processes=tracks)

    def redact_commands(self, series: Series, verdict: Verdict) -> tuple[Series, Verdict]:
        tracks = [replace(track, command=self._command(track), words=()) for track in series.processes]
        commands = {track.command: self._command(track) for track in series.processes}
        rows = tuple(replace(row, command=commands[row.command]) for row in verdict.processes)
        return replace(series, processes=tracks), replace(verdict, processes=rows)
