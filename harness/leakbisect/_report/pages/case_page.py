"""The page of one workload: in Markdown for a code host, and in HTML, which also holds its reproducers and reports."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from ..._model.findings import Bisection
from .. import markup, outputs
from ..answers import Answer
from ..blocks import Block, Bullets, Code, Command, Details, Figure, Heading, Line, Span, Table, for_page, line
from ..findings.workload import WorkloadPage
from . import frame
from .overview import GLOSSARY
from .upstream import instructions


def _relinked(span: Span, as_html: bool) -> Span:
    if not span.link or "://" in span.link or span.link.startswith("#"):
        return span
    is_report = as_html and span.link.endswith(".md")
    return replace(span, link=f"#{_anchor(span.link)}" if is_report else f"../{span.link}")


def _anchor(path: str) -> str:
    """The part of the HTML page that holds this file."""
    return posixpath.basename(path).rpartition(".")[0] + "-report" * path.endswith(".md")


def _for_own_page(block: Block, as_html: bool = False) -> Block:
    """One heading level higher, and with links from one folder down. Only pictures and paragraphs have such links."""
    match block:
        case Heading():
            return replace(block, level=block.level - 1)
        case Figure():
            return replace(block, path=f"../{block.path}")
        case Line():
            return replace(block, spans=tuple(_relinked(span, as_html) for span in block.spans))
    return block


def markdown(page: WorkloadPage, reports: Iterable[Iterable[Block]]) -> str:
    """It leaves out the folded parts that its reports have, since it links to those."""
    elsewhere = [block for report in reports for block in report if isinstance(block, Details)]
    own = (block for block in page.blocks if block not in elsewhere)
    blocks = [line(Span("All results", link=outputs.TABLE)), Heading(2, page.name), *own]
    return markup.to_markdown(map(_for_own_page, blocks))


# HTML


def _words_in(block: Block) -> str:
    """The text of a block in which our own words appear. `leak` in prose needs no gloss, unlike the verdict."""
    match block:
        case Line():
            return " ".join(s.text if s.style == "verdict" else s.text.replace("leak", "") for s in block.spans)
        case Bullets():
            return " ".join(map(_words_in, block.items))
        case Table():
            cells = (_words_in(cell) for row in block.rows for cell in row)
            return " ".join([*(column.heading for column in block.columns), *cells])
    return ""


def _explained(blocks: Iterable[Block], told: set[str]) -> Iterator[Block]:
    """Explains each of our words once, under the first list or table that uses it or follows its use."""
    text = ""
    for block in for_page(blocks):
        yield replace(block, blocks=list(_explained(block.blocks, set(told)))) if isinstance(block, Details) else block
        text += f" {_words_in(block)}"
        if isinstance(block, Bullets | Table):
            new = [word for word in GLOSSARY if word not in told and re.search(rf"\b{word}\b", text)]
            told.update(new)
            text = ""
            yield line(*(Span(f"{word}: {GLOSSARY[word]}", "term") for word in new))


def _reproduction(bisection: Bisection, steps: Sequence[Block]) -> Iterator[Block]:
    path = outputs.reproducer(bisection)
    name = posixpath.basename(path)
    yield Heading(3, "Reproduce it without leakbisect", _anchor(path))
    for step in steps[1:]:
        is_source = isinstance(step, Code) and step.language == "python"
        yield Details(f"The reproducer, {name}", [step]) if is_source else step
    yield line("As a file:", Span(name, link=path))


def _report(path: str, report: Iterable[Block], steps: Sequence[Block]) -> Iterator[Block]:
    """The report without its tables and its reproducer, which are on the page already."""
    yield Heading(3, "The report to file upstream", _anchor(path))
    whole = "The whole of it, with the tables and the reproducer from above, is ready to paste into a tracker from"
    yield line(whole, Span(path, "source"), "in the results folder.")
    for block in report:
        if not (isinstance(block, Table | Details | Command) or block in steps):
            yield replace(block, level=block.level + 3) if isinstance(block, Heading) else block


def html(
    page: WorkloadPage, answer: Answer, searches: Sequence[Bisection], reports: Mapping[str, Sequence[Block]]
) -> str:
    """`searches` has the bisections, or what `reproducer.of_runs` makes of a case that has none."""
    appendix: list[Block] = []
    for bisection in searches:
        steps = [] if bisection.of_commits else list(instructions(bisection))
        appendix += _reproduction(bisection, steps) if steps else ()
        if (path := outputs.report(bisection)) in reports:
            appendix += _report(path, reports[path], steps)
    findings = [block for finding in page.findings for block in finding]
    parts = [
        replace(block, anchor=block.anchor or f"-{at}") if isinstance(block, Heading) and block.level == 3 else block
        for at, block in enumerate([*findings, *appendix])
    ]
    contents = [
        Span(part.text, "entry", f"#{part.anchor}") for part in parts if isinstance(part, Heading) and part.anchor
    ]
    package = Span(f"All of {answer.library}", "entry", f"{outputs.PAGE}#{outputs.package_anchor(answer.library)}")
    blocks = [
        line(Span("All results", "entry", outputs.PAGE), package if answer.library else None),
        Heading(2, page.name),
        *_explained([*page.answer, line(*contents * (len(contents) > 1)), *page.script, *parts], set()),
    ]
    head = f'<link rel="stylesheet" href="{posixpath.basename(outputs.STYLE)}">'
    body = markup.to_html(_for_own_page(block, as_html=True) for block in blocks)
    return frame.document(f"{page.name}: leakbisect results", "case", head, body)
