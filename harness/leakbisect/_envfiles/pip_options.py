"""The options that pip allows in a requirements file, with their short and abbreviated forms."""

import re
import shlex
from collections.abc import Iterator

from .place import Place

INDEXES = {"index-url", "extra-index-url", "find-links"}
_FLAGS = {"no-index", "pre", "prefer-binary", "require-hashes", "no-require-hashes"}
_IGNORED = {"only-binary", "all-releases", "only-final", "trusted-host", "use-feature"} | _FLAGS - {"no-index"}
# These change what gets built, and the build may be what leaks.
_BUILD = {"no-binary", "config-settings", "global-option", "install-option"}
_NAMES = {
    name: name for name in {"requirement", "constraint", "editable", "hash"} | INDEXES | _FLAGS | _IGNORED | _BUILD
}
_NAMES["pypi-url"] = "index-url"
_SHORT = {
    "-r": "requirement",
    "-c": "constraint",
    "-e": "editable",
    "-i": "index-url",
    "-f": "find-links",
    "-C": "config-settings",
}


def meanings(text: str) -> list[str]:
    """The options that the text's first word may stand for. pip takes the start of a name for all of it."""
    if not (long := re.match(r"--([^\s=]+)", text)):
        return [_SHORT[text[:2]]] if text[:2] in _SHORT else []
    if long[1] in _NAMES:
        return [_NAMES[long[1]]]
    found = {option for name, option in _NAMES.items() if name.startswith(long[1])}
    # pip has dropped these two, so `--in` is --index-url.
    return sorted(found - {"global-option", "install-option"} or found)


def _choose(word: str, has_value: bool, place: Place) -> str:
    options = meanings(word)
    if not options:
        raise place.error("holds something that is not an option of requirements files. Remove it.")
    # Each new option of pip's makes some old abbreviations ambiguous. A value often tells them apart.
    fitting = [option for option in options if (option not in _FLAGS) == has_value] or options
    if len(fitting) > 1 and not _IGNORED.issuperset(fitting):
        names = " or ".join(f"--{option}" for option in fitting)
        raise place.error(f"{word.partition('=')[0]} may mean {names}. Write it in full.")
    return fitting[0]


def parse(text: str, place: Place) -> Iterator[tuple[str, str]]:
    """Each option's full name, and its value."""
    try:
        # In a file written on Windows a backslash separates folders; it escapes nothing.
        words = shlex.split(text.replace("\\", "/"))
    except ValueError:
        raise place.error("a quotation mark is not closed. Close it.") from None
    while words:
        word = words.pop(0)
        value = word.partition("=")[2] if word.startswith("--") else word[2:]
        value_follows = bool(words) and not words[0].startswith("-")
        option = _choose(word, bool(value) or value_follows, place)
        if option in _BUILD:
            raise place.obstacle(
                f"--{option} changes how a package is built and cannot be honoured. "
                "Remove it, or build a wheel and name its path."
            )
        if option not in _FLAGS:
            value = value or (words.pop(0) if value_follows else "")
            if not value or value.startswith("-"):
                raise place.error(f"--{option} needs a value. Add one.")
        yield option, value
