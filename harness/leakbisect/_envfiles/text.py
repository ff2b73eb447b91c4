"""Decode a file, whichever editor or shell wrote it."""

import codecs
import tomllib
from pathlib import Path
from typing import Any

from .place import Place

# Locks of large projects reach a few MiB. The limit stops a checkpoint that was passed by mistake.
MAX_BYTES = 32 * 2**20

# UTF-32's little-endian mark starts with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: Path) -> str:
    """The file's text, with "\\n" line ends and no byte order mark."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise Place(path).error(f"cannot be read ({error.strerror}). Check the path.") from None
    if len(data) > MAX_BYTES:
        raise Place(path).error(f"is over the limit of {MAX_BYTES >> 20} MiB. Check that it is the right file.")
    encoding = _encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        if encoding != "utf-8":
            line = data[: error.start].decode(encoding, "replace").count("\n") + 1
            raise Place(path, line).error(f"is not valid {encoding}. Save the file as UTF-8.") from None
        # Older Windows editors. Names and versions are ASCII, so a wrong guess can only garble
        # a comment, or a path that is then reported as missing.
        text = data.decode("cp1252", "replace")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise Place(path, line).error("is binary, or mixes encodings. Save the file as UTF-8 text.")
    # Joining files leaves marks in the middle, too.
    return text.removeprefix("\ufeff").replace("\n\ufeff", "\n")


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # UTF-16 without a mark shows in its first ASCII characters.
    zeros = [byte == 0 for byte in data[:4]]
    if zeros == [False, True, False, True]:
        return "utf-16-le"
    return "utf-16-be" if zeros == [True, False, True, False] else "utf-8"


def parse_toml(text: str, origin: Path | str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise Place(origin).error(f"is not valid TOML: {error}. Correct it, or generate it again.") from None
