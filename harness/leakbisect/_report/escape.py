"""Keeps names and program output plain text in each medium."""

import re
from html import escape as _entities
from urllib.parse import quote

# Terminal sequences, control characters, what reorders text, and what XML forbids.
_CONTROL = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def plain(text: str) -> str:
    return _CONTROL.sub("", text)


def one_line(text: str) -> str:
    return " ".join(plain(text).split())


def html(text: str) -> str:
    return _entities(plain(text))


def markdown(text: str) -> str:
    text = re.sub(r"([\\`*_\[\]|~#$])", r"\\\1", one_line(text))
    text = re.sub(r"^(\d+(?=[.)](?: |$))|(?=[-+=]))", r"\1\\", text)  # it would open a list or a rule
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def spreadsheet(text: str) -> str:
    text = one_line(text)
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


def web_address(text: str) -> str | None:
    """The address as a link target, or None if following it could do more than open a page."""
    return quote(plain(text), safe=":/?#&=%+@,") if re.match(r"https?://", text) else None
