"""Keeps names and program output plain text in each medium."""

import functools
import re
from html import escape as _entities
from urllib.parse import quote

# Terminal sequences, control characters, what reorders text, and what XML forbids.
_CONTROL = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)

# What has a meaning inside a line, to CommonMark or to a code host. An underscore within a word has none.
_MARKUP = re.compile(
    r"[`*~$]|\\(?![^\W_]| )|(?<![^\W_])_+|(?<=[^\W_])_++(?![^\W_])|(?<=\])\(|<(?=[A-Za-z/!?]|[^\s<>]*@)|&(?=#?\w+;)"
)
_LINK_MARKUP = re.compile(rf"{_MARKUP.pattern}|[][]")
# What opens a list, a rule, a quotation, a heading or the definition of a link.
_BLOCK_START = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+](?: |$)|[- ]+$|>|#+(?: |$)|\[))")
# An @mention, which a tracker would notify, or a word that would need a backslash at the start of a line.
_MENTION_OR_BLOCK = re.compile(r"(?<!\w)@\w|^[>[].*\w")
_WORD = re.compile(
    r"(?<!\S)(?P<before>\(?)(?:(?P<quoted>`[^` ][^`]*(?<! )`)|(?P<word>\S+?))(?P<after>\)?[.,:;]?)(?!\S)"
)


def plain(text: str) -> str:
    """Removes control characters, so that the text cannot steer a terminal."""
    return _CONTROL.sub("", text)


def one_line(text: str) -> str:
    return " ".join(plain(text).split())


def html(text: str) -> str:
    return _entities(plain(text))


def html_text(text: str) -> str:
    """For what is between tags, and never for an attribute."""
    return _entities(plain(text), quote=False)


def markdown(text: str, in_link: bool = False) -> str:
    """Puts a backslash before what would be taken as markup, and nowhere else."""
    text = one_line(text)
    marks = _LINK_MARKUP if in_link else _MARKUP
    return _escape_block_marks(marks.sub(lambda match: "".join(f"\\{char}" for char in match[0]), text))


def _escape_block_marks(text: str) -> str:
    return re.sub(r"(?<= )(?=#+$)", r"\\", _BLOCK_START.sub(r"\1\\", text))


def code_span(text: str) -> str:
    ticks = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " * ("`" in text)
    return f"{ticks}{padding}{text}{padding}{ticks}"


def _quote_word(match: re.Match[str]) -> str:
    if match["quoted"]:
        return match[0]
    before, word, after = match["before"], match["word"], match["after"]
    if word.count("(") > word.count(")") and after.startswith(")"):
        word, after = word + ")", after[1:]
    return before + code_span(word) + after if _MARKUP.search(match[0]) or _MENTION_OR_BLOCK.search(word) else match[0]


@functools.lru_cache(maxsize=4096)  # the cells of tables repeat
def prose(text: str) -> str:
    """Markdown as a person writes it: a word that would be taken as markup is set as code, as is one in backticks."""
    return _escape_block_marks(_WORD.sub(_quote_word, one_line(text)))


def spreadsheet(text: str) -> str:
    """Puts an apostrophe before what a spreadsheet would run as a formula."""
    text = one_line(text)
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


def web_address(text: str) -> str | None:
    """The address as a link target, or None if following it could do more than open a page."""
    return quote(plain(text), safe=":/?#&=%+@,") if re.match(r"https?://", text) else None
