"""Takes what belongs to this machine and its user out of text that is stored or published."""

import re
import socket
import sys
from collections.abc import Mapping
from pathlib import Path

from . import _cache
from ._envfiles.place import redact

_ADDRESS = re.compile(r"\b(?:[a-z]+\+)?(?:https?|ftp|ssh|file)://[^\s'\"`<>)]*", re.IGNORECASE)
_SCRATCH = re.compile(r"(?:/[\w.-]+)*/leakbisect-\w{8}(?:/copy)?")


def _file_name(match: re.Match[str]) -> str:
    path = match[0].partition("://")[2].partition("?")[0].partition("#")[0].rpartition("@")[2]
    return "<url>/" + path.partition("/")[2].rstrip("/").rpartition("/")[2]


def scrub(text: str, private: Mapping[str, str] | None = None, urls: bool = True) -> str:
    """`private` maps further strings, such as folders and secrets, to what stands in their place.

    Without `urls`, addresses stay and only lose their credentials.
    """
    text = _SCRATCH.sub("<scratch>", _ADDRESS.sub(_file_name, text) if urls else redact(text))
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
