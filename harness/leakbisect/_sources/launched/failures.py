"""What went wrong with a target, from what its own tools say."""

import re
import shlex

from ..._errors import InputError

# Launchers such as torchrun put a rank before each line.
_PREFIX = re.compile(r"(?m)^\[\w+\]: ?")
_TRACEBACK = re.compile(r"(?m)^Traceback \(most recent call last\):\n(?:[ \t].*\n)+(\w[\w.]*(?::.*)?)$")
_LAUNCHERS_OWN = re.compile(r"ChildFailedError|CalledProcessError|HaltServer|ProcessExitedException")
_LINES_AFTER = 5
_MOST_NAMED = 4


def last_error(output: str, near_the_end: bool = False) -> str:
    """The exception of the last traceback, or of the one before if that is only a launcher's report of it."""
    output = _PREFIX.sub("", output)
    found = list(_TRACEBACK.finditer(output))
    if not found or (near_the_end and output.count("\n", found[-1].end()) > _LINES_AFTER):
        return ""
    return next((match for match in reversed(found) if not _LAUNCHERS_OWN.search(match[1])), found[-1])[1][:2000]


def not_one_test(entry: str, count: int, tests: list[str]) -> InputError:
    if not count:
        listing = shlex.join(["pytest", "--collect-only", "-q", entry.partition("::")[0]])
        return InputError(f"pytest finds no test {entry}. `{listing}` lists them.")
    path = entry.partition("::")[0]
    named = ", ".join(shlex.quote(f"{path}::{test.partition('::')[2]}") for test in tests[:_MOST_NAMED])
    return InputError(f"{entry} is {count} tests, each with fixtures of its own. Choose one, such as {named}.")
