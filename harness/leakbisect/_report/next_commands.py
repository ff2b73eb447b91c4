"""The command lines that a finding advises next. Each is made from the command that the finding came from."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from packaging.requirements import InvalidRequirement, Requirement

from .._model.findings import Bisection, Runs
from .._model.probe import Contents, Probe
from .._model.sentences.causes import rounded_up
from .._units import MIB

# `explain` takes every option of `bisect` and `diff` but those that steer the search.
_SEARCH_FLAGS = {"--all", "--pre", "--no-bisect", "--wheels-only"}
_SEARCH_OPTIONS = {"--good", "--bad", "--repo", "--build-with", "--build-setenv"}
_FLAGS_WITHOUT_VALUE = {"--build-from-source", "--as-script", "--network", "--in-place", "--peak", *_SEARCH_FLAGS}
_JUDGING_OPTIONS = {"--max-rate", "--limit"}
_PACKAGE_OPTIONS = {"--python", "--with", "-r", "--requirements", "--as-of", "--env"}

# Room for the program itself, and for the gaps between a buffer's items.
_MEMORY_MARGIN = 1.5


def _end_of_options(command: Sequence[str]) -> int:
    """The index of the `--` before the workload's own words, or else the command's length."""
    return command.index("--") if "--" in command else len(command)


def _split_options(words: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    """Each option's name with its words. An argument has no name."""
    rest = iter(words)
    for word in rest:
        if not word.startswith("-"):
            yield "", [word]
            continue
        name = word.partition("=")[0] if word.startswith("--") else word[:2]
        yield name, [word] if word in _FLAGS_WITHOUT_VALUE or name != word else [word, next(rest, "")]


def as_command(
    name: str, command: Sequence[str], *first: str, flags: Mapping[str, str] | None = None
) -> tuple[str, ...]:
    """The user's words for the command `name`, after the words `first`. `flags` take the place of the user's own."""
    flags, end = flags or {}, _end_of_options(command)
    dropped = {*flags, *(_JUDGING_OPTIONS if name in ("explain", "bisect") else ())}
    kept = (word for option, words in _split_options(command[2:end]) if option not in dropped for word in words)
    return ("leakbisect", name, *first, *kept, *chain(*flags.items()), *command[end:])


def for_one_test(command: Sequence[str], suite: str, test: str) -> tuple[str, ...]:
    """The user's command on a suite, for only one of its tests."""
    end = _end_of_options(command)
    own = ([test] if words == [suite] else words for name, words in _split_options(command[2:end]) if name != "--shard")
    return (*command[:2], *chain(*own), *command[end:])


def diagnose_observed(finding: Runs) -> tuple[str, str]:
    """The command that diagnoses a program which was only observed, and a clause on what its user must fill in."""
    command = finding.next_run.replace("leakbisect run ", "leakbisect diagnose ", 1)
    return command, ", with the path of a usual request in --url" * (" --url " in command.partition(" -- ")[0])


# `explain`, after a bisection


def _release_option(spec: str, package: str, version: str) -> list[str] | None:
    try:
        extras = ",".join(sorted(Requirement(spec).extras))
    except InvalidRequirement:
        return None
    return ["--release", f"{package}{f'[{extras}]' * bool(extras)}=={version}"]


def _pin_options(contents: Contents) -> list[str] | None:
    """Options that pin every package, since a bisection after a `diff` runs in a mix, which has no other name."""
    if len(contents.versions) < len(contents.packages):
        return None
    pins = (word for name, version in contents.versions.items() for word in ("--with", f"{name}=={version}"))
    return ["--python", contents.python, *(["--as-of", str(contents.as_of)] if contents.as_of else []), *pins]


def explain_command(bisection: Bisection) -> tuple[str, ...] | None:
    """The `explain` command for the first bad release that is not in doubt. None for peaks, or if none would do."""
    command = bisection.command
    version = next((window.first_bad for window in bisection.windows if not window.is_doubted), None)
    probe = bisection.by_version.get(version or "")
    end = _end_of_options(command)
    if not (version and probe and probe.contents and end > 2) or probe.limits.peak:
        return None
    groups = list(_split_options(command[2:end]))
    arguments, dropped = [words[0] for name, words in groups if not name], {"", *_SEARCH_FLAGS, *_SEARCH_OPTIONS}
    if command[1] == "bisect" and arguments:
        environment = _release_option(arguments.pop(0), bisection.package, version)
    elif command[1] == "diff" and not bisection.about.is_case:
        environment, dropped = _pin_options(probe.contents), dropped | _PACKAGE_OPTIONS
    else:
        return None
    kept = (word for name, words in groups if name not in dropped for word in words)
    if not (environment and (arguments or bisection.about.start)):
        return None
    return (command[0], "explain", *arguments, *environment, *kept, *command[end:])


# A longer `run`, after one that may have met a buffer


def _settling_flags(probe: Probe) -> dict[str, str]:
    reason, ceiling = probe.reason, probe.ceiling or 0
    if not reason or reason.kind != "apparent buffers":
        return {}
    flags = {f"--{name}": str(rounded_up(reason.facts[name])) for name in ("horizon", "budget")}
    needed = _MEMORY_MARGIN * ceiling + (probe.peak or 0)
    return flags | ({"--max-memory": f"{math.ceil(needed / MIB / 1024)}G"} if needed > probe.limits.max_memory else {})


def settling_command(command: Sequence[str], probe: Probe, env: str | None) -> list[str] | None:
    """The user's command, with limits that let an apparent buffer fill. `env` picks one of a case's environments."""
    if "run" not in command[1:2] or not (flags := _settling_flags(probe)):
        return None
    return list(as_command("run", command, flags=flags | ({"--env": env} if env else {})))


def longer_command(name: str, command: Sequence[str], probe: Probe) -> tuple[str, ...] | None:
    """The user's words with the limits that the reason for a doubt asks for, if it asks for any."""
    reason = probe.reason
    while reason and not reason.facts.get("budget"):
        reason = reason.cause
    flags = _settling_flags(probe) or ({"--budget": str(rounded_up(reason.facts["budget"]))} if reason else {})
    return as_command(name, command, flags=flags) if flags else None
