"""The options that say what to measure, where that is no file. Quick to import, for --help."""

import os
import re
import shlex
from pathlib import Path

import click

from .flags import Parsed, together

_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*["]""")
_SHELL_OPERATOR = re.compile(r"(?<!\S)\d?[<>|&]+|&&|;(?!\S)")


def _words(text: str) -> tuple[str, ...]:
    words = shlex.split(text.replace("\\\n", ""))
    if not words:
        raise ValueError("it is empty; write it like 'gunicorn app:app'")
    if operator := _SHELL_OPERATOR.search(_QUOTED.sub("x", text)):
        raise ValueError(
            f"it runs without a shell, so `{operator[0]}` would be an argument; put it in a script, or sh -c"
        )
    return tuple(os.path.expanduser(word) if word.startswith("~/") else word for word in words)


def _url(text: str) -> str:
    import ipaddress
    from urllib.parse import urlsplit

    parts = urlsplit(text if "://" in text else f"http://{text}")
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.username or parts.port == 0:
        raise ValueError("write it like http://localhost:8000/predict; for a login or another protocol, use --driver")
    try:
        host = ipaddress.ip_address("127.0.0.1" if parts.hostname == "localhost" else parts.hostname)
    except ValueError:
        host = None
    if not (host and (host.is_loopback or host.is_unspecified)):
        raise ValueError(f"the server is started here, so write localhost in place of {parts.hostname}")
    return parts.geturl()


target = together(
    click.option("-m", "--module", metavar="MODULE", help="Measure a module, as `python -m` runs it."),
    click.option(
        "--command",
        type=Parsed("words", _words),
        callback=lambda _context, _option, words: words or (),
        help="Measure any program. It runs without a shell; `python` and console scripts are the environment's.",
    ),
    click.option(
        "--url",
        type=Parsed("url", _url),
        help="The target is a server: wait until this answers, then measure per GET request.",
    ),
    click.option(
        "--driver",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        metavar="FILE",
        help="The target is a server: measure per call of this file's step(), which makes one request.",
    ),
)
