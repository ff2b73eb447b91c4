"""Exports blocks for a page: as Markdown, in the dialect of code hosts, or as HTML, which pages/page.css styles."""

import html
import re
from collections.abc import Iterable

from . import escape
from .blocks import Block, Bullets, Code, Details, Figure, Heading, Line, PageBlock, Span, Table, for_page

_LONGEST_UNWRAPPED = 28

# Markdown


def _markdown_span(span: Span) -> str:
    if span.link:
        text = f"[{escape.markdown(span.text, in_link=True)}]({span.link})"
    else:
        text = escape.code_span(escape.one_line(span.text)) if span.style == "source" else escape.prose(span.text)
    if span.anchor:
        text = f'<a id="{span.anchor}"></a>{text}'
    if span.is_bold:
        return f"**{text}**"
    return f"<br><sub>{text}</sub>" if span.style == "aside" else text


def _markdown_line(line: Line) -> str:
    return " ".join(map(_markdown_span, line.spans)).replace(" <br>", "<br>").removeprefix("<br>")


def _markdown_table(table: Table) -> str:
    headings = [escape.prose(column.heading) for column in table.columns]
    rows = [headings, ["---"] * len(headings), *(map(_markdown_line, row) for row in table.rows)]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |" for cells in rows)


def _markdown_code(code: Code) -> str:
    text = escape.plain(code.text).rstrip()
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return f"{fence}{code.language}\n{text}\n{fence}"


def _markdown_block(block: PageBlock) -> str:
    match block:
        case Line():
            return _markdown_line(block)
        case Heading():
            return f"{'#' * block.level} {escape.prose(block.text)}"
        case Bullets():
            return "\n".join(f"- {_markdown_line(item)}" for item in block.items)
        case Table():
            return _markdown_table(block)
        case Code():
            return _markdown_code(block)
        case Figure():
            return f"![{escape.markdown(block.description, in_link=True)}]({block.path})"
        case Details():
            summary = html.escape(escape.one_line(block.summary), quote=False)
            return f"<details><summary>{summary}</summary>\n\n{to_markdown(block.blocks)}\n</details>"


def to_markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(filter(None, map(_markdown_block, for_page(blocks)))) + "\n"


# HTML


def _id(anchor: str | None) -> str:
    return f' id="{escape.html(anchor)}"' if anchor else ""


def _class(span: Span) -> str:
    colour = escape.html(span.text.lower().rstrip(":").replace(" ", "-"))
    return f"{span.style} {colour}" if span.style in ("verdict", "outcome") else span.style


def _html_span(span: Span) -> str:
    text, tag = escape.html_text(span.text), "strong" if span.is_bold else "span"
    if span.style != "source":
        text = re.sub(r"`([^` ][^`]*)`", r"<code>\1</code>", text)
    if span.link:
        text = f'<a href="{escape.html(span.link)}"{_id(span.anchor)}>{text}</a>'
    match span.style:
        case "plain":
            return f"<strong>{text}</strong>" if span.is_bold else text
        case "source":
            return f"<code>{text}</code>"
        case "term":
            word, _, meaning = text.partition(": ")
            return f"<small><dfn>{word}</dfn>: {meaning}</small>"
        case _:
            return f'<{tag} class="{_class(span)}">{text}</{tag}>'


def _html_line(line: Line) -> str:
    return " ".join(map(_html_span, line.spans))


def _html_cell(cell: Line) -> str:
    """Cells get no end tag: it is optional, and a corpus has tens of thousands of cells."""
    match cell.spans:
        case [Span(style="word", link=None, is_bold=False) as word]:
            return "<td>" + escape.html_text(word.text)
        case [Span(style="sparkline") as span]:
            return f'<td><i aria-hidden="true">{escape.html_text(span.text)}</i>'
        case [Span(style="verdict") as span]:
            return f'<td class="{_class(span)}">{escape.html_text(span.text)}'
    is_prose = any(len(span.text) > _LONGEST_UNWRAPPED for span in cell.spans)
    return ('<td class="prose">' if is_prose else "<td>") + _html_line(cell)


def _html_table(table: Table) -> str:
    head = "".join(f"<th>{escape.html(column.heading)}" for column in table.columns)
    body = "\n".join("<tr>" + "".join(map(_html_cell, row)) for row in table.rows)
    return f'<div class="table"><table><thead><tr>{head}<tbody>\n{body}</table></div>'


def _html_figure(figure: Figure) -> str:
    """A wide picture shrunk to a phone would be illegible, so each panel is a view of its own into the one file."""
    path, description = escape.html(figure.path), escape.html(figure.description)
    if not (panels := figure.panels and figure.panels()):
        return f'<figure><img src="{path}" alt="A chart"><figcaption>{description}</figcaption></figure>'
    width, height = max(p.left + p.width for p in panels), max(p.top + p.height for p in panels)
    views = "".join(
        f'<svg width="{p.width}" viewBox="{p.left} {p.top} {p.width} {p.height}" role="img" '
        f'aria-label="{escape.html(p.description)}"><image href="{path}" width="{width}" height="{height}"/></svg>'
        for p in panels
    )
    return f'<figure><div class="panels">{views}</div><figcaption>{description}</figcaption></figure>'


def _html_block(block: PageBlock) -> str:
    match block:
        case Line():
            return f"<p>{_html_line(block)}</p>"
        case Heading():
            return f"<h{block.level}{_id(block.anchor)}>{escape.html(block.text)}</h{block.level}>"
        case Bullets():
            return f"<ul>{''.join(f'<li>{_html_line(item)}</li>' for item in block.items)}</ul>"
        case Table():
            return _html_table(block)
        case Code():
            return f"<pre><code>{escape.html_text(block.text.rstrip())}</code></pre>"
        case Figure():
            return _html_figure(block)
        case Details():
            return f"<details><summary>{escape.html(block.summary)}</summary>\n{to_html(block.blocks)}</details>"


def to_html(blocks: Iterable[Block]) -> str:
    return "\n".join(map(_html_block, for_page(blocks)))
