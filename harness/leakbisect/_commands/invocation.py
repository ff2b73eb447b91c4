"""One call of a command, and how its findings reach the results folder.

A finding is shown and stored as soon as it is made. Whoever ran the command sees all of it. The stored copy may be
shared, so `FindingRedactor` takes the secrets out of that.
"""

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from itertools import chain, count
from pathlib import Path
from typing import Any

from .. import _cache
from .._measure.cluster.connect import connect
from .._measure.job import Progress
from .._measure.launching import inherited_variables
from .._measure.local import LocalExecutor
from .._model.evidence import Evidence, Results
from .._model.explanation import Explanation, Holder, Site, Tally
from .._model.findings import CommitSearch, Diff, Runs, WorkloadInfo
from .._model.probe import Contents, Probe
from .._model.remark import Remark
from .._model.series import Buffer, Series, Share
from .._privacy import Eraser, Redactor, join_redacted, scrub, shell_line, string_literals, suspected_secrets
from .._report.pages.publish import publish
from .jobs import MeasuringContext
from .options import Options

_MAX_SECRETS_LISTED = 5


class Listener(Progress):
    """Receives a command's progress and its findings. `console.Printer` prints them."""

    def found(self, evidence: Evidence) -> None:
        """Called before the finding is stored, so that a full disk does not cost the answer."""

    def stored(self, evidence: Evidence) -> None:
        """Called with the redacted copy, once that is stored."""


def _differ_in_secrets(one: WorkloadInfo, other: WorkloadInfo) -> bool:
    """Whether their withheld values are known to differ. Only digests from the same cache can be compared."""
    (our_cache, _, ours), (their_cache, _, theirs) = one.withheld.partition("-"), other.withheld.partition("-")
    return our_cache == their_cache and ours != theirs


class Invocation:
    """One call of a command. It stores each finding as soon as it is made, and renders the results at the end."""

    def __init__(self, options: Options, listener: Listener) -> None:
        self.results, self.listener = Results(options.results), listener
        self.results.check_is_usable()
        cluster = None if options.ray is None else connect(options.ray, listener, options.fresh)
        self.context = MeasuringContext(options, LocalExecutor(listener, options.fresh), cluster)
        self.is_published = False
        self._needs_publishing = False
        self._distinct_names: dict[str, tuple[str, str]] = {}
        """For each workload, the name that it is stored under and the digest of its secrets."""

    def report(self, evidence: Evidence) -> None:
        """Shows a finding, stores a redacted copy of it, and says what that replaced or may give away."""
        self.listener.found(evidence)
        redactor = FindingRedactor(evidence, self.context.options)
        stored = self._with_distinct_name(redactor.redacted())
        replaced = self.results.save(stored)
        self._needs_publishing = True
        if stored.about.name != evidence.about.name:
            self.listener.note(
                f"This is stored as {stored.about.name}, since {evidence.about.name} was measured with other values "
                "among those that are withheld."
            )
        if replaced and (replaced.command != stored.command or _differ_in_secrets(replaced.about, stored.about)):
            earlier = shell_line(replaced.command)
            self.listener.note(f"This replaces the result of `{earlier}`. Give each its own --results to keep both.")
        self.listener.stored(stored)
        self._warn_of_secrets(evidence.about, redactor.withheld)

    @contextlib.contextmanager
    def if_interrupted(self, established: Callable[[], Evidence | None]) -> Iterator[None]:
        """Shows what a search has `established`, should the block be interrupted. That must measure nothing.

        It is not stored, since it would take the place of a finding that is complete.
        """
        try:
            yield
        except KeyboardInterrupt:
            if finding := established():
                self.listener.note("The search is not finished. This is what it has established, which is not stored.")
                self.listener.found(finding)
            raise

    def save(self, evidence: Evidence) -> None:
        """Stores a redacted copy of a finding without showing it."""
        self.results.save(self._with_distinct_name(FindingRedactor(evidence, self.context.options).redacted()))

    def store(self, findings: Iterable[Evidence]) -> None:
        """Stores and publishes findings that are shown in another way, or were by an earlier command."""
        for finding in findings:
            self.save(finding)
            self._needs_publishing = True

    def publish(self) -> None:
        """Renders the results folder's tables and pages, if a finding was reported since the last time."""
        if self._needs_publishing:
            self._needs_publishing = False
            for problem in publish(self.results):
                self.listener.note(problem)
            self.is_published = True

    def _with_distinct_name(self, evidence: Evidence) -> Evidence:
        """Numbers the workload's name (`job.py-2`) if stored findings of that name had other secret values."""
        about = evidence.about
        if about.is_case or not about.withheld:
            return evidence
        if about.name not in self._distinct_names:  # once, since a job may create a path that was withheld at first
            names = chain([about.name], (f"{about.name}-{number}" for number in count(2)))
            for name in names:
                if not any(_differ_in_secrets(about, stored.about) for stored in self.results.of(name)):
                    self._distinct_names[about.name] = name, about.withheld
                    break
        name, withheld = self._distinct_names[about.name]
        match evidence:
            case Runs():
                evidence = replace(evidence, runs=tuple(replace(run, workload=name) for run in evidence.runs))
            case Diff(good=good, bad=bad):
                evidence = replace(evidence, good=replace(good, workload=name), bad=replace(bad, workload=name))
        return replace(evidence, about=replace(about, name=name, withheld=withheld))

    def _warn_of_secrets(self, about: WorkloadInfo, withheld: Mapping[str, str]) -> None:
        """Only warns: a script and its modules are published unchanged, since altered ones may not run or leak."""
        for name, source in ((about.script_name, about.source), *about.neighbour_sources):
            suspects = suspected_secrets(source, withheld)
            if lines := [f"{what} in line {number}" for number, what in suspects.items()]:
                more = f", and {len(lines) - _MAX_SECRETS_LISTED} more" * (len(lines) > _MAX_SECRETS_LISTED)
                self.listener.note(
                    f"Warning: {name} may hold a secret: {', '.join(lines[:_MAX_SECRETS_LISTED])}{more}. The file is "
                    f"copied unchanged into {self.results.folder}. Before you share that, take the secret out, "
                    "pass it with --setenv, and run the command again."
                )


# Redacting the stored copy

_TRACEBACK_LINE = re.compile(
    r'(?m)^Traceback \(most recent call last\):$|^  File "[^"\n]*", line \d+(?:, in [\w.<>]+)?$'
)
# The messages of these are about code. Any other may quote data, such as a password from a file.
_ERRORS_ABOUT_CODE = re.compile(r"(Import|ModuleNotFound|Attribute|Name|Syntax|Type)Error: ")
_EXCEPTION = re.compile(r"((?:\w+\.)*(?:[A-Z]++[a-z]++)++)(: \d{1,3}$|$|(?=:))")
_INSTALLER_REMARKS = ("did not build", "cannot be mixed", "installed by pip", "memray did not install", "no jemalloc")
# The fields of structs, and the facts of remarks, whose text the workload chose. Any new one must be listed here.
_FREE_TEXT_FIELDS: dict[type, tuple[str, ...]] = {
    Probe: ("output",),
    Buffer: ("name",),
    Share: ("name", "added_at"),
    Tally: ("kind",),
    Site: ("stack",),
    Holder: ("attribute",),
    CommitSearch: ("explanation",),
}
_FREE_TEXT_FACTS = {
    "error",
    "text",
    "path",
    "name",
    "function",
    "below",
    "type",
    "largest",
    "addresses",
    "interpreters",
}
_DICT_KEY = re.compile(r"""\[(['"])(.*?)\1\]""")


class FindingRedactor:
    """Makes the copy of a finding that is stored: with a redacted command line, and its secrets erased elsewhere."""

    def __init__(self, evidence: Evidence, options: Options) -> None:
        self._evidence, self._about, self._options = evidence, evidence.about, options
        about = evidence.about
        sources = (about.source, *(source for _, source in about.neighbour_sources))
        self._public_strings = {text for source in sources for text in string_literals(source)}

        # Redacting the command line is what finds its secrets.
        redactor = self._redactor = Redactor([Path.cwd()], string_literals(about.source))
        self._build_variables: dict[str, str] = {}
        self._command_line = self._redact_command(evidence.command)

        given = dict(options.variables)
        self._secrets_by_name = {name: value for value, name in redactor.withheld.items()} | given
        inherited = {} if about.is_case else inherited_variables(options.shell, options.network, for_a_cluster=False)
        inherited = {name: value for name, value in inherited.items() if not os.path.isabs(value)}
        self.withheld = redactor.withheld | redactor.variables(inherited | self._build_variables | given)
        """The placeholder of each secret value."""
        packages = [name for name, _ in evidence.packages] if isinstance(evidence, Explanation) else []
        self._erase = Eraser(self.withheld, public=[*sources, *packages, *self._command_line])

    def redacted(self) -> Evidence:
        """The finding to store. A keyed digest of the withheld values tells commands apart that now look alike."""
        withheld = _cache.keyed_digest(self._secrets_by_name) if self._secrets_by_name else ""
        cleaned: Evidence = self._redact(self._evidence)
        return replace(cleaned, about=replace(self._about, withheld=withheld), command=self._command_line)

    def _redact_command(self, words: tuple[str, ...]) -> tuple[str, ...]:
        if "--" not in words:
            return tuple(self._redact_options(words))
        end = words.index("--")
        return (*self._redact_options(words[:end]), "--", *self._redact_arguments(words[end + 1 :]))

    def _redact_options(self, words: Sequence[str]) -> Iterator[str]:
        """Redacts the words before `--`. They are harmless, except for addresses, tests and the options named here."""
        rest = iter(words)
        for word in rest:
            flag, has_value, value = word.partition("=")
            file, is_test, test = word.partition(".py::")
            if is_test and not word.startswith("-"):
                yield scrub(file) + is_test + self._redactor.test(test)
            elif flag in ("--setenv", "--build-setenv", "--command", "--url", "--repo"):
                yield flag
                yield self._redact_option_value(flag, value if has_value else next(rest, ""))
            else:
                yield scrub(word)

    def _redact_option_value(self, flag: str, value: str) -> str:
        match flag:
            case "--command":
                return join_redacted(self._redactor.command(self._options.command))
            case "--url":
                return self._redactor.url(self._options.url or "")
            case "--repo":
                return scrub(value) if "://" in value or os.path.exists(os.path.expanduser(value)) else "<repo>"
        name, has_value, given = value.partition("=")
        if flag == "--build-setenv":
            self._build_variables[name] = given if has_value else self._options.shell.get(name, "")
        return name

    def _redact_arguments(self, words: tuple[str, ...]) -> tuple[str, ...]:
        """Redacts the words after `--`: a script's arguments, the rest of a command, or a whole command."""
        start = self._about.start
        if not (words and start and start.form in ("command", "process")):
            return self._redactor.arguments(words)
        is_whole = start.form == "process" or os.path.basename(words[0]) == os.path.basename(start.entry)
        before = self._options.command or (() if is_whole else (start.entry,))
        return self._redactor.command((*before, *words))[len(before) :]

    def _redact_text(self, text: str) -> str:
        """Erases secrets, and the keys of dictionaries, which are data unless the script spells them out."""
        return self._erase(_DICT_KEY.sub(lambda key: key[0] if key[2] in self._public_strings else "[...]", text))

    def _redact_error(self, error: str) -> str:
        """Keeps an exception's type, and its message only where that cannot quote the user's data."""
        if self._about.is_case or not error or _ERRORS_ABOUT_CODE.match(error):
            return error
        if not (exception := _EXCEPTION.match(error)):
            return "<message>"
        return error if exception[0] == error else f"{exception[1]}: <message>"

    def _redact_remark(self, remark: Remark) -> Remark:
        facts = dict(remark.facts)
        if "error" in facts and remark.kind not in _INSTALLER_REMARKS:
            facts["error"] = self._redact_error(facts["error"])
        if "example" in facts:
            facts["example"] = "<text>"
        return Remark(remark.kind, self._redact(facts), self._redact(remark.cause))

    def _redact(self, value: Any, is_free_text: bool = False) -> Any:
        """Walks a finding, and erases secrets wherever the workload chose the text."""
        match value:
            case Remark():
                return self._redact_remark(value)
            case str():
                return self._redact_text(value) if is_free_text else value
            case tuple() | list():
                return type(value)(self._redact(item, is_free_text) for item in value)
            case dict():
                return {name: self._redact(item, name in _FREE_TEXT_FACTS) for name, item in value.items()}
            case Series():
                return replace(value, buffers=self._redact(value.buffers), shares=self._redact(value.shares))
            case Probe() if not self._about.is_case:
                value = replace(value, output="\n".join(_TRACEBACK_LINE.findall(value.output)))
        if not is_dataclass(value) or isinstance(value, type | WorkloadInfo | Contents):
            return value
        free = next((names for struct, names in _FREE_TEXT_FIELDS.items() if isinstance(value, struct)), ())
        own = {each.name: getattr(value, each.name) for each in fields(value)}
        return replace(value, **{name: self._redact(item, name in free) for name, item in own.items()})
