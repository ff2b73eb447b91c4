"""One tree of blocks, in each medium."""

import re
import subprocess
import sys

import pytest

from leakbisect._report import markup, terminal
from leakbisect._report.blocks import (
    Code,
    Column,
    Command,
    Details,
    Fields,
    Figure,
    Heading,
    Headline,
    Ranking,
    Span,
    bullets,
    detail,
    for_page,
    line,
    table,
)
from support.rendered import console_text

TREE = [
    Heading(3, "Title"),
    Headline("job.py", "it leaks."),
    Figure("plot.svg", "A plot", lambda: "<svg></svg>"),
    table(["name", "empty", Column("date", "page")], [["a", "", "today"]]),
    bullets(["one"]),
    Code("Traceback\nError", only="terminal"),
    bullets([]),
    bullets(["two"]),
    Ranking("Kept", ["size"], [(["1 KiB"], line("x.py:1", Span("f()", "source"), Span("from y.py:2", "aside")))]),
    Ranking("Unused", ["size"], []),
    Fields({"Use": Span("a loop"), "Fixed in": Span("1.4"), "Advice": Span("")}, "tiny 1.1"),
    Command("Next:", "leakbisect explain job.py"),
    Details("More", [line("folded")]),
]
ON_THE_TERMINAL = """\
job.py: it leaks.

  name
  a

  one
  | Traceback
  | Error
  two

  Kept
        1 KiB  x.py:1   f()
                 from y.py:2

  tiny 1.1
    Use:       a loop
    Fixed in:  1.4

  Next: leakbisect explain job.py
"""


def test_the_terminal_leaves_out_headings_figures_details_and_the_columns_of_a_page():
    assert console_text(lambda console: terminal.print_blocks(console, TREE)) == ON_THE_TERMINAL


def test_a_page_has_all_but_the_blocks_of_the_terminal_and_joins_neighbouring_lists():
    text = markup.to_markdown(TREE)
    assert "| name | date |" in text
    assert "\n\n- one\n- two\n\n" in text
    for page in (text, markup.to_html(TREE)):
        wanted = ("Title", "it leaks.", "A plot", "today", "f()", "a loop", "leakbisect explain job.py", "folded")
        assert [part for part in wanted if part not in page] == []
        assert not re.search("Traceback|empty|Unused|Advice", page)


def test_a_narrow_terminal_wraps_sentences_but_never_a_command():
    text = " ".join(["word"] * 30)
    blocks = [line(text), Command("Next:", text)]
    shown = console_text(lambda console: terminal.print_blocks(console, blocks), force_terminal=True, color_system=None)
    *sentence, command = shown.splitlines()
    assert [len(row) <= 80 for row in sentence] == [True, True]
    assert command == f"  Next: {text}"


def test_a_line_break_inside_a_command_is_printed_as_it_is():
    command = Command("Next:", "python -c 'import os\nos.fork()'")
    assert console_text(lambda console: terminal.print_blocks(console, [command])) == f"  Next: {command.text}\n"


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("answers, leakbisect._report.next_commands", r"_report\.(blocks|terminal|markup|findings)"),
        ("terminal, leakbisect._report.markup", r"_model|rich"),
    ],
    ids=["conclusions", "exporters"],
)
def test_deciding_and_exporting_know_nothing_of_each_other(module, unwanted):
    code = f"import sys, leakbisect._report.{module}; print(*sys.modules)"
    assert not re.findall(unwanted, subprocess.check_output([sys.executable, "-c", code], text=True))


def test_a_detail_is_on_every_page_but_in_a_terminal_only_on_request():
    tree = [
        table(["name", detail(Column("hidden1"))], [["a", "hidden2"]]),
        bullets(["always", detail(line("hidden3")), detail(line("wanted"), when=False)]),
        detail(Command("hidden4", "ls")),
    ]
    assert console_text(lambda console: terminal.print_blocks(console, tree)).split() == [
        "name",
        "a",
        "always",
        "wanted",
    ]
    verbose = console_text(lambda console: terminal.print_blocks(console, tree, verbose=True))
    for text in (verbose, repr(for_page(tree))):
        assert re.findall(r"hidden(\d)", text) == list("1234")
