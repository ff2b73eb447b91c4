"""Takes what belongs to this machine and its user out of text that is stored or published."""

import os
import re
import socket
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from . import _cache
from ._envfiles.place import redact

_ADDRESS = re.compile(r"\b(?:[a-z]+\+)?(?:https?|ftp|ssh|file)://[^\s'\"`<>)]*", re.IGNORECASE)
_SCRATCH = re.compile(r"(?:/[\w.-]+)*/leakbisect-\w{8}(/copy(?=/))?")
_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|(^|_)(API_?)?KEY($|_)", re.IGNORECASE)
# Narrower than for variables, since --tokenizer and --obs-key are needed to repeat a run.
_SECRET_OPTION = re.compile(
    r"[\w.-]*?(token|secret|passw(or)?d|credentials?|(api|access|secret)[_-]?key)", re.IGNORECASE
)
_SHORTEST_SECRET = 8


def _file_name(match: re.Match[str]) -> str:
    path = match[0].partition("://")[2].partition("?")[0].partition("#")[0].rpartition("@")[2]
    return "<url>/" + path.partition("/")[2].rstrip("/").rpartition("/")[2]


def secrets_among(arguments: Sequence[str]) -> dict[str, str]:
    """The values of arguments such as `--api-key VALUE` and `token=VALUE`, for `scrub`."""
    secrets = {}
    for word, following in zip(arguments, (*arguments[1:], ""), strict=False):
        name, has_value, value = word.partition("=")
        value = value if has_value else following if name.startswith("-") and not following.startswith("-") else ""
        if _SECRET_OPTION.fullmatch(name) and len(value) >= _SHORTEST_SECRET:
            secrets[value] = f"<{name.lstrip('-')}>"
    return secrets


def scrub(text: str, private: Mapping[str, str] | None = None, urls: bool = True) -> str:
    """`private` maps further strings, such as folders and secrets, to what stands in their place.

    Without `urls`, addresses stay and only lose their credentials.
    """
    # The shell may have put one of the caller's secrets among the arguments.
    known = {value: f"<{name}>" for name, value in os.environ.items() if _SECRET_NAME.search(name)}
    known |= private or {}
    for secret in sorted(known, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET and not os.path.isabs(secret):
            text = text.replace(secret, known[secret])
    text = _ADDRESS.sub(_file_name, text) if urls else redact(text)
    # A copy of the user's folder has that folder's path below it, which is then treated as such.
    text = _SCRATCH.sub(lambda match: "" if match[1] else "<scratch>", text)
    places = {
        str(Path.home()): "~",
        sys.prefix: "<python>",
        str(Path.cwd()): ".",
        str(Path(__file__).parent): "<leakbisect>",
        str(_cache.root()): "<cache>",
        socket.gethostname(): "<host>",
        **(private or {}),
    }
    for secret in sorted(places, key=len, reverse=True):
        if len(secret) > 3:
            text = re.sub(rf"(?<![\w>~]){re.escape(secret)}(?!\w)", places[secret].replace("\\", r"\\"), text)
    return text
