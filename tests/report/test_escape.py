"""Text from users, packages and workloads stays text."""

import html
import re
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings, strategies

from leakbisect._model.evidence import Results
from leakbisect._report import escape, markup
from leakbisect._report.blocks import Heading, Span, bold, bullets, line, table
from support.rendered import MARKDOWN, csv_rows, printed


def test_hostile_text_stays_text(hostile):
    pages, pictures = list(hostile.rglob("*.md")), list(hostile.rglob("*.svg"))
    assert (len(pages), len(pictures)) == (3, 3)
    for page in pages:
        shown = MARKDOWN.render(page.read_text("utf-8"))
        assert re.search("&lt;img(</code>)? src=x", shown)
        assert not re.search(r'<img src=x|</svg>|href="(b|javascript)|<strong>b<|<h1>h|\x1b', shown)
    for picture in pictures:
        tags = {element.tag.partition("}")[2] for element in ElementTree.parse(picture).iter()}
        assert tags <= {"svg", "style", "rect", "text", "path", "g"}
    [row] = csv_rows(hostile)
    assert row["case"].startswith("'=1+1")
    assert not any(cell.startswith(("=", "+", "-", "@")) or "\x1b" in cell for cell in row.values())
    shown = printed(Results(hostile).load()[0])
    assert "[red]" in shown
    assert not re.search(r"[\x1b\x07]", shown)


@pytest.mark.parametrize(
    "text", ["- a", "+ a", "1. a", "2) a", "---", "> a", "# a", "![a](b)", "~~a~~", "1.16.0 & <b>"]
)
def test_text_cannot_open_a_markdown_block(text):
    assert MARKDOWN.render(escape.markdown(text)) == f"<p>{escape.html(text)}</p>\n"


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("x86_64: < 4 B/step, numpy>=1.2,<2 & a[0] | --all (#12)", None),
        ("Try (`bisect python`), or `a b`.", None),
        ("in pkg/__init__.py:4, kept by a._b.", "in `pkg/__init__.py:4`, kept by `a._b`."),
        ("<module> (from f(*args))", "`<module>` (from `f(*args)`)"),
        ("ask @someone about $HOME", "ask `@someone` about `$HOME`"),
    ],
)
def test_prose_needs_no_backslashes(text, written):
    assert escape.prose(text) == (written or text)


PIECES = [*"ab1 _*`\\<>[]()!&#;|~$-+=.:@/", " ", " ", "``", "<b>", "&lt;", "](x)", "__"]


@settings(max_examples=200, deadline=None)
@given(strategies.lists(strategies.sampled_from(PIECES), max_size=12).map("".join).filter(str.strip))
def test_no_text_becomes_markup_or_loses_a_character(text):
    def bare(shown):
        return re.sub(r"[`\s]", "", shown)

    blocks = {
        "p": line(text),
        "p strong": line(bold(text)),
        "p a": line(Span(text, link="x")),
        "h2": Heading(2, text),
        "ul li": bullets([text]),
        "table thead tr th th tbody tr td td": table(["`", "`"], [[text, Span(text, "source")]]),
    }
    shown = MARKDOWN.render(markup.to_markdown(blocks.values()))
    assert [tag for tag in re.findall(r"<(\w+)", shown) if tag != "code"] == " ".join(blocks).split()
    assert bare(html.unescape(re.sub("<.*?>", "", shown))) == 7 * bare(text)
