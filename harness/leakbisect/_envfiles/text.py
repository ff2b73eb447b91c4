"""Decode a file, whichever editor or shell wrote it."""

import re
import tomllib
from pathlib import Path
from typing import Any

import chardet

from .place import Place

# Locks of large projects reach a few MiB. The limit stops a checkpoint that was passed by mistake.
MAX_BYTES = 32 * 2**20

# chardet, since charset-normalizer takes some short UTF-8 files for another of these.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def read_text(path: Path, most: int = MAX_BYTES) -> str:
    """The file's text, with "\\n" line ends and no byte order mark."""
    try:
        with path.open("rb") as file:
            data = file.read(most + 1)
    except OSError as error:
        raise Place(path).error(f"cannot be read ({error.strerror}). Check the path.") from None
    if len(data) > most:
        raise Place(path).error(f"is over the limit of {most >> 20} MiB. Check that it is the right file.")
    found = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=MAX_BYTES)
    text = data.decode(found["encoding"] or "utf-8", "replace")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise Place(path, line).error("is binary, or mixes encodings. Save the file as UTF-8 text.")
    # Joining files leaves marks in the middle, too.
    return text.removeprefix("\ufeff").replace("\n\ufeff", "\n")


def without_paste_marks(text: str) -> str:
    """A copy from a terminal or a web page brings colours, code fences and other spaces along. Lines stay in place."""
    return re.sub(r"(?m)\x1b\[[\d;]*m|\u200b|^```\w*[ \t]*$", "", text).replace("\xa0", " ")


def parse_toml(text: str, origin: Path | str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise Place(origin).error(f"is not valid TOML: {error}. Correct it, or generate it again.") from None
