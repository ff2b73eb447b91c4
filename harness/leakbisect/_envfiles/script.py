"""The metadata block of a script (PEP 723)."""

import re
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from . import packages
from .listing import Draft, Listing
from .place import Place
from .text import parse_toml


def read_script_metadata(source: str, origin: str) -> Listing | None:
    """The script's dependencies and Python, or None when it has no block."""
    lines = [line.rstrip() for line in re.split(r"\r\n|\r|\n", source.removeprefix("\ufeff"))]
    starts = [index for index, line in enumerate(lines) if line == "# /// script"]
    if not starts:
        return None
    if len(starts) > 1:
        raise Place(origin, starts[1] + 1, "# /// script").error("a second block. Merge the two.")
    start = starts[0]
    block = Place(origin, start + 1, lines[start])
    end = _end(lines, start, block)
    # The padding makes tomllib's line numbers those of the script.
    data = parse_toml("\n" * (start + 1) + "\n".join(line[2:] for line in lines[start + 1 : end]), origin)

    def place(text: str) -> Place:
        return Place(origin, next((i + 1 for i in range(start, end) if text in lines[i]), start + 1), text)

    draft = Draft()
    dependencies = data.pop("dependencies", [])
    if not isinstance(dependencies, list) or not all(isinstance(item, str) for item in dependencies):
        raise place("dependencies").error('must be a list of strings. Write it like ["numpy<2"].')
    for dependency in dependencies:
        requirement = packages.parse_requirement(dependency, place(dependency))
        if requirement.url:
            from . import requirement_line

            requirement_line.add(draft, place(dependency), str(requirement), Path(origin).absolute().parent)
        else:
            draft.requirements.append(str(requirement))
    if (python := data.pop("requires-python", None)) is not None:
        draft.python = _python(python, place("requires-python"))
    draft.notes += [place(key).note("this setting is ignored.") for key in data]
    return draft.finish()


def _end(lines: list[str], start: int, block: Place) -> int:
    """The last `# ///` in the unbroken run of comments closes the block."""
    end = None
    for index in range(start + 1, len(lines)):
        if lines[index] != "#" and not lines[index].startswith(("# ", "#\t")):
            break
        if lines[index] == "# ///":
            end = index
    if end is None:
        raise block.error("the block is not closed. Start each line with `# ` and end with `# ///`.")
    return end


def _python(value: object, place: Place) -> str | None:
    if isinstance(value, str):
        if exact := re.fullmatch(r"(\d+\.\d+(?:\.\d+)?)|==\s*(\d+\.\d+)\.\*|==\s*(\d+\.\d+\.\d+)", value.strip()):
            return exact[1] or exact[2] or exact[3]
        try:
            return str(SpecifierSet(value)) or None
        except InvalidSpecifier:
            pass
    raise place.error('not a version specifier. Write it like ">=3.9", with the quotation marks.')
