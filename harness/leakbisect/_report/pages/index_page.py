"""index.html: the overview, with the version look-up and a picture of each package's windows."""

import functools
import json
from collections.abc import Iterator, Mapping, Sequence

from ..._corpus.known_leaks import KnownBisection
from .. import escape, markup, outputs
from ..answers import Answer
from ..blocks import Block, Code, Heading, Span, line
from ..charts import svg, windows
from ..charts.windows import Lane
from . import frame, lookup, overview
from .memo import Contribution

_LOOKUP = """<form class="lookup" hidden>
<h2>Is my version affected?</h2>
<label>Type a package and its version, or paste a freeze, a lock or any list of dependencies.
<textarea name="packages" rows="2" placeholder="e.g. {example}" autocapitalize="none" spellcheck="false"></textarea>
</label>
<div role="status"></div>
<p class="aside">This knows only the uses that were measured here. What you paste stays in your browser. \
<code>leakbisect audit</code> checks a file or an environment from a terminal{corpus}.</p>
</form>
<script type="application/json">{data}</script>"""

_FILTER = """<form class="filter" hidden>{menus}
<label>Words <input name="words" type="search"></label> <span class="count" role="status"></span></form>"""

_link = functools.partial(outputs.case_page, suffix="html")


def page(workloads: Sequence[Contribution], known: Sequence[KnownBisection]) -> str:
    """A user's own answers come before the look-up, which leads only in the corpus's page."""
    answers = [workload.answer for workload in workloads]
    is_corpus = bool(answers) and all(answer.is_case for answer in answers)
    tables = [*overview.incidents(answers, _link), *overview.scripts(answers, _link, is_anchored=True)]
    leading = [_lookup(workloads, known), markup.to_html([*tables, *(_tool() if is_corpus else ())])]
    menu = [("Every case", "-cases"), ("Get the tool", "-tool"), ("What the words mean", "-words")] * is_corpus
    entries = line(*(Span(text, "entry", f"#{anchor}") for text, anchor in menu))
    parts = [
        markup.to_html([Heading(1, "leakbisect results"), overview.totals(workloads), entries]),
        *(leading if is_corpus else reversed(leading)),
        _packages(workloads),
        markup.to_html([Heading(2, overview.glossary().summary, "-words"), *overview.glossary().blocks]),
    ]
    # Its style is inside it, so that this one file can be passed on alone.
    style = f"<style>{frame.asset('page.css')}{svg.STYLE}{windows.STYLE}</style>"
    script = "".join(map(frame.asset, ("page.js", "pasted.js", "lookup.js")))
    return frame.document("leakbisect results", "overview", style, "\n".join(parts), script)


def _tool() -> Iterator[Block]:
    yield Heading(2, "Get the tool", "-tool")
    yield line(
        "leakbisect measured all of this, and tells whether your own program leaks and which release is to blame.",
        "It is not on PyPI. With Python 3.11 or later on Linux, run this in a clone of the repository that these",
        "results come from:",
    )
    yield Code("uv tool install .  # or: pipx install .\nleakbisect your_script.py", "sh")


def _legend(lanes: Sequence[Lane]) -> str:
    shown = {state for lane in lanes for _, state in lane.releases} | {"unmeasured"}
    keys = (
        f"<span>{windows.legend_bar(state)} {bar[0]}</span>" for state, bar in windows.BARS.items() if state in shown
    )
    opening = "<span>Each bar runs over a package's releases, from old to new:</span>"
    return f'<p class="legend">{opening} {" ".join(keys)}</p>'


def _package(name: str, answers: Sequence[Answer], lanes: Sequence[Lane]) -> str:
    picture = windows.draw(lanes) if lanes else '<p class="aside">Its releases were not searched for a window.</p>'
    rows = markup.to_html([overview.answer_table(answers, _link, is_anchored=True)]) if answers else ""
    heading = markup.to_html([Heading(3, name, outputs.package_anchor(name))])
    return f'<section class="package">\n<header>{heading}\n{picture}</header>\n{rows}</section>'


def _menu(label: str, choices: Mapping[str, str]) -> str:
    """`choices` has what each case is listed under. An option's value names its cases."""
    groups = {choice: [name for name in choices if choices[name] == choice] for choice in sorted({*choices.values()})}
    options = "".join(
        f'<option value="{" ".join(map(outputs.anchor, names))}">{escape.html(choice)}</option>'
        for choice, names in groups.items()
    )
    return f'<label>{label} <select name="{label.lower()}"><option value="">any</option>{options}</select></label>'


def _filter(cases: Sequence[Answer]) -> str:
    verdicts = _menu("Verdict", {case.name: case.outcome for case in cases})
    topics = _menu("Topic", {case.name: overview.TOPICS.get(case.topic or "", case.topic or "other") for case in cases})
    return _FILTER.format(menus=verdicts + topics) * bool(cases)


def _packages(workloads: Sequence[Contribution]) -> str:
    groups = overview.by_package([workload.answer for workload in workloads])
    lanes = sorted((lane for workload in workloads for lane in workload.lanes), key=lambda lane: lane.workload)
    names = sorted({*groups, *(lane.package for lane in lanes)}, key=lambda n: (n == overview.NO_PACKAGE, n.lower(), n))
    if not names:
        return ""
    heading = markup.to_html([Heading(2, "Every case, by package" if groups else "Releases", "-cases")])
    parts = (_package(name, groups.get(name, ()), [lane for lane in lanes if lane.package == name]) for name in names)
    cases = [case for group in groups.values() for case in group]
    return "\n".join([heading, _filter(cases), _legend(lanes) * bool(lanes), *parts])


def _lookup(workloads: Sequence[Contribution], known: Sequence[KnownBisection]) -> str:
    if not any(workload.histories for workload in workloads):
        return ""
    pins = (f"{e.package}=={window.first_bad}" for each in workloads for e in each.entries for window in e.windows)
    data = lookup.data(((workload.answer, workload.histories) for workload in workloads), known)
    return _LOOKUP.format(
        example=escape.html(next(pins, "name==1.2.3")),
        corpus="" if any(workload.answer.is_case for workload in workloads) else ", against the corpus too",
        data=json.dumps(data, separators=(",", ":"), ensure_ascii=False).replace("<", "\\u003c"),
    )
