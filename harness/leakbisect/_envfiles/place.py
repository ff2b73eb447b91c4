"""Notes and errors that point at a line. All go through here, so that none shows a credential."""

import re
from dataclasses import dataclass
from pathlib import Path

from .._errors import InputError

_LONGEST_QUOTE = 160
_SECRETS = (
    (re.compile(r"(?<=://)\S*@(?=[^\s/@]*\.[^\s/@]*/)|(?<=://)[^\s/]*@"), "****@"),
    (re.compile(r"(://[^\s?]*\?)[^\s#]+"), r"\1****"),
    (re.compile(r"(://\S*?/t/)[^\s/]+"), r"\1****"),  # conda puts tokens in the path
)


def redact(text: str) -> str:
    for pattern, replacement in _SECRETS:
        text = pattern.sub(replacement, text)
    return text


class Obstacle(InputError):
    """A line that is well formed but cannot be installed from. The rest of its file can still be read."""


@dataclass(frozen=True)
class Place:
    file: Path | str
    line: int | None = None
    text: str = ""

    def note(self, message: str) -> str:
        # Redact first: cutting could remove the "@" that marks a password.
        quote = " ".join(redact(self.text).split())
        if len(quote) > _LONGEST_QUOTE:
            quote = quote[:_LONGEST_QUOTE] + "..."
        where = f"{self.file}:{self.line}" if self.line else str(self.file)
        whole = ": ".join(filter(None, (redact(where), quote and f"`{quote}`", redact(message))))
        return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in whole)

    def error(self, message: str) -> InputError:
        return InputError(self.note(message))

    def obstacle(self, message: str) -> Obstacle:
        return Obstacle(self.note(message))


class LockPlaces:
    """Finds a package's line in a lock, since tomllib keeps no positions."""

    def __init__(self, path: Path, text: str) -> None:
        self._path = path
        self._lines: dict[str, int] = {}
        for number, line in enumerate(text.split("\n"), 1):
            if match := re.match(r"""name\s*=\s*["'](.+?)["']""", line):
                self._lines.setdefault(match[1], number)

    def __getitem__(self, name: str) -> Place:
        return Place(self._path, self._lines.get(name), name)
