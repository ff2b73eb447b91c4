"""Text from users, packages and workloads stays text."""

import re
from xml.etree import ElementTree

import pytest

from leakbisect._report import escape
from leakbisect._report.render import render
from support import evidence
from support.rendered import MARKDOWN, csv_rows, printed


def test_hostile_text_stays_text(tmp_path):
    results = evidence.fill_with_hostile_text(tmp_path)
    assert render(results) == []
    pages, pictures = list(tmp_path.rglob("*.md")), list(tmp_path.rglob("*.svg"))
    assert (len(pages), len(pictures)) == (2, 3)
    for page in pages:
        html = MARKDOWN.render(page.read_text("utf-8"))
        assert "&lt;img src=x" in html
        assert not re.search(r'<img src=x|</svg>|href="(b|javascript)|<strong>b<|<h1>h|\x1b', html)
    for picture in pictures:
        tags = {element.tag.partition("}")[2] for element in ElementTree.parse(picture).iter()}
        assert tags <= {"svg", "style", "rect", "text", "polyline", "path", "title"}
    [row] = csv_rows(tmp_path)
    assert row["case"].startswith("'=1+1")
    assert not any(cell.startswith(("=", "+", "-", "@")) or "\x1b" in cell for cell in row.values())
    shown = printed(results.load()[0])
    assert "[red]" in shown
    assert not re.search(r"[\x1b\x07]", shown)


@pytest.mark.parametrize(
    "text", ["- a", "+ a", "1. a", "2) a", "---", "> a", "# a", "![a](b)", "~~a~~", "1.16.0 & <b>"]
)
def test_text_cannot_open_a_markdown_block(text):
    assert MARKDOWN.render(escape.markdown(text)) == f"<p>{escape.html(text)}</p>\n"
