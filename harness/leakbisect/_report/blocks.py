"""The tree of blocks that describes a finding, whichever medium it is exported to.

Every string here is plain text; only the exporters know any markup. A block or a column that belongs in one medium
says so in its `only` field. One that is marked with `detail` is on every page, but in a terminal only with --verbose.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, compress
from typing import Literal, NamedTuple, TypeVar

Medium = Literal["terminal", "page"]
Verbosity = Literal["brief", "verbose"]
Style = Literal[
    "plain", "word", "aside", "faint", "source", "warning", "verdict", "outcome", "sparkline", "term", "entry"
]

SPARKLINE_BARS = "▁▂▃▄▅▆▇█"


@dataclass(frozen=True)
class Span:
    text: str
    style: Style = "plain"
    """A word is never wrapped. An aside is small print on a line of its own. A verdict or an outcome gets the colour
    that its text names. In HTML, a term is a word with its meaning after a colon, and an entry is a link of a menu."""
    link: str | None = None
    """A target that is safe as it stands: from `outputs`, or from `escape.web_address`."""
    anchor: str | None = None
    """A name from `outputs`, by which a link can lead here."""
    is_bold: bool = False


@dataclass(frozen=True, kw_only=True)
class _Block:
    only: Medium | None = None
    verbosity: Verbosity | None = None


@dataclass(frozen=True)
class Line(_Block):
    """Spans with spaces between them: a paragraph, an item of a list, or a cell of a table."""

    spans: tuple[Span, ...]
    wraps: bool = True
    """False where it holds a command, which must stay on one line to be pasted."""


@dataclass(frozen=True)
class Headline(_Block):
    """The answer that a finding opens with. A page names the subject in its title instead."""

    subject: str
    text: str


@dataclass(frozen=True)
class Heading(_Block):
    level: int
    text: str
    anchor: str | None = None
    """A name by which a link can lead here, in HTML."""
    only: Medium | None = field(default="page", kw_only=True)


@dataclass(frozen=True)
class Bullets(_Block):
    items: Sequence[Line]


@dataclass(frozen=True)
class Fields(_Block):
    """Values by their labels. Empty ones are left out."""

    values: Mapping[str, Span]
    title: str = ""


@dataclass(frozen=True)
class Column:
    heading: str
    only: Medium | None = None
    verbosity: Verbosity | None = None


@dataclass(frozen=True)
class Table(_Block):
    columns: Sequence[Column]
    rows: Sequence[Sequence[Line]]

    def shown_in(self, medium: Medium, verbose: bool = True) -> "Table":
        """The table without the columns that are empty or are not for this reader."""
        is_shown = [
            is_for(column, medium, verbose) and any(row[index].spans for row in self.rows)
            for index, column in enumerate(self.columns)
        ]
        return Table(list(compress(self.columns, is_shown)), [list(compress(row, is_shown)) for row in self.rows])


@dataclass(frozen=True)
class Ranking(_Block):
    """A list in a profiler's style: each row has its numbers, and then a description of any length."""

    title: str
    headings: Sequence[str]
    """The headings of the numbers."""
    rows: Sequence[tuple[Sequence[str], Line]]


@dataclass(frozen=True)
class Command(_Block):
    label: str
    text: str
    is_bold: bool = False


@dataclass(frozen=True)
class Code(_Block):
    """Source code, or the output of a program."""

    text: str
    language: Literal["text", "python", "sh"] = "text"


class Panel(NamedTuple):
    """A part of a picture that can stand alone. Its place and size are in pixels."""

    description: str
    left: int
    top: int
    width: int
    height: int


@dataclass(frozen=True)
class Figure(_Block):
    path: str
    """Its path inside the results folder."""
    description: str
    draw: Callable[[], str]
    """Returns the SVG."""
    panels: Callable[[], list[Panel]] | None = None
    """Its parts, which a browser can wrap to any width."""
    only: Medium | None = field(default="page", kw_only=True)


@dataclass(frozen=True)
class Details(_Block):
    """Blocks that are folded away until the reader opens them."""

    summary: str
    blocks: Sequence["Block"]
    only: Medium | None = field(default="page", kw_only=True)


PageBlock = Line | Heading | Bullets | Table | Code | Figure | Details
"""Those that Markdown and HTML have an element for."""
Block = PageBlock | Headline | Fields | Ranking | Command
Cell = str | Span | Line
Part = TypeVar("Part", bound=Block | Column)


def detail(part: Part, when: bool = True) -> Part:
    """Marks a block, an item of a list or a column as one that a terminal shows only with --verbose."""
    return replace(part, verbosity="verbose") if when else part


def brief(part: Part) -> Part:
    """Marks the short form of a detail, which gives way to it with --verbose."""
    return replace(part, only="terminal", verbosity="brief")


def is_for(part: Block | Column, medium: Medium, verbose: bool) -> bool:
    return part.only in (None, medium) and part.verbosity in (None, "verbose" if verbose else "brief")


def bold(text: str) -> Span:
    return Span(text, is_bold=True)


def line(*parts: str | Span | None, only: Medium | None = None) -> Line:
    """A line of these parts, without the empty ones."""
    spans = (Span(part) if isinstance(part, str) else part for part in parts if part)
    return Line(tuple(span for span in spans if span.text), only=only)


def _as_line(cell: Cell) -> Line:
    return cell if isinstance(cell, Line) else line(cell)


def bullets(items: Iterable[Cell], only: Medium | None = None) -> Bullets:
    return Bullets([item for item in map(_as_line, items) if item.spans], only=only)


def table(columns: Sequence[str | Column], rows: Iterable[Sequence[Cell]], only: Medium | None = None) -> Table:
    return Table(
        [column if isinstance(column, Column) else Column(column) for column in columns],
        [list(map(_as_line, row)) for row in rows],
        only=only,
    )


def _as_page_blocks(block: Block) -> Iterator[PageBlock]:
    match block:
        case Headline():
            yield line("Result:", bold(block.text))
        case Fields():
            yield line(block.title)
            yield bullets(line(bold(f"{label}:"), value) for label, value in block.values.items() if value.text)
        case Ranking():
            rows = ([text, *(line(Span(number, "word")) for number in numbers)] for numbers, text in block.rows)
            yield table([block.title, *block.headings], rows).shown_in("page")
        case Command():
            yield line(Span(block.label, is_bold=block.is_bold))
            yield Code(block.text, "sh")
        case Table():
            yield block.shown_in("page")
        case _:
            yield block


def for_page(blocks: Iterable[Block]) -> list[PageBlock]:
    """What a page shows of these blocks. Empty ones are dropped, and neighbouring lists become one."""
    page: list[PageBlock] = []
    for block in chain.from_iterable(_as_page_blocks(each) for each in blocks if each.only != "terminal"):
        match block, page[-1:]:
            case (Line(spans=()) | Bullets(items=[]) | Table(rows=[]), _):
                pass
            case Bullets(), [Bullets() as previous]:
                page[-1] = replace(previous, items=[*previous.items, *block.items])
            case _:
                page.append(block)
    return page
