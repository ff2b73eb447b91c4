"""Blocks as one HTML page that needs no other file and no network."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from importlib.resources import files

from . import escape
from .blocks import Block, Bullets, Code, Details, Figure, Heading, Line, Section, Span, Table
from .charts import svg

_FILTER = """<p class="filter" hidden><label>Filter <input id="filter" type="search" autocomplete="off"
placeholder="numpy, leak, stand-in"></label> <span id="count" role="status"></span></p>"""


def _span(span: Span) -> str:
    text = escape.html(span.text)
    if span.link:
        text = f'<a href="{escape.html(span.link)}">{text}</a>'
    match span.style:
        case "plain":
            return text
        case "strong":
            return f"<strong>{text}</strong>"
        case "verdict":
            return f'<span class="verdict {escape.html(span.text)}">{text}</span>'
        case "curve":
            return f'<span class="curve" aria-hidden="true">{text}</span>'
        case _:
            return f'<span class="{span.style}">{text}</span>'


def _line(line: Line) -> str:
    return " ".join(map(_span, line.spans))


def _table(table: Table) -> str:
    headings = [escape.html(heading) for heading in table.frame.columns]

    def cell(heading: str, line: Line) -> str:
        order = "" if line.order is None else f' data-order="{line.order:.6g}"'
        return f'<td data-label="{heading}"{order}>{_line(line)}</td>'

    head = "".join(f'<th scope="col">{heading}</th>' for heading in headings)
    body = "\n".join(f"<tr>{''.join(map(cell, headings, row))}</tr>" for row in table.frame.to_numpy())
    return f'<div class="table"><table>\n<thead><tr>{head}</tr></thead>\n<tbody>\n{body}\n</tbody></table></div>'


def _block(block: Block) -> str:
    match block:
        case Line():
            return f"<p>{_line(block)}</p>"
        case Heading():
            return f"<h{block.level}>{escape.html(block.text)}</h{block.level}>"
        case Bullets():
            return f"<ul>{''.join(f'<li>{_line(item)}</li>' for item in block.items)}</ul>"
        case Table():
            return _table(block)
        case Code():
            return f"<pre><code>{escape.html(block.text.rstrip())}</code></pre>"
        case Figure():
            # A wide picture shrunk to a phone would have letters too small to read.
            return (
                f'<figure><div class="wide">{block.draw(svg.WIDE)}</div><div class="narrow">{block.draw(svg.NARROW)}'
                f"</div><figcaption>{escape.html(block.description)}</figcaption></figure>"
            )
        case Details():
            return f"<details><summary>{escape.html(block.summary)}</summary>\n{_blocks(block.blocks)}</details>"


def _blocks(blocks: Iterable[Block]) -> str:
    return "\n".join(map(_block, blocks))


def _section(section: Section) -> str:
    return (
        f'<section class="case" id="{section.anchor}">\n<nav><a href="#">&larr; All results</a></nav>\n'
        f'<h2 tabindex="-1">{escape.html(section.title)}</h2>\n{_blocks(section.blocks)}\n</section>'
    )


def page(overview: Sequence[Block], sections: Sequence[Section]) -> str:
    style, script = (files(__package__).joinpath(name).read_text("utf-8") for name in ("page.css", "page.js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    # Should some text ever escape its escaping, the browser still runs and fetches nothing.
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    cases = "\n".join(map(_section, sections))
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>leakbisect results</title>
<style>{style}{svg.STYLE}</style>
</head>
<body>
<main>
<section class="overview">
<h1>Results</h1>
{_FILTER}
{_blocks(overview)}
</section>
{cases}
</main>
<script>{script}</script>
</body>
</html>
"""
