"""index.html: the summary, the look-up and a view of each workload, in one file that needs no network."""

import base64
import hashlib
import json
from collections.abc import Sequence
from importlib.resources import files

from . import escape, overview, paths
from .answers import Answer
from .blocks import Block, Heading
from .charts import svg, windows
from .charts.windows import Lane
from .lookup import lookup_data
from .memo import Digest
from .web import export

# The bytes that the views may take at each level of detail. The last level always fits.
_ROOM = (1_000_000, 2_200_000)

_LOOKUP = """<form class="lookup" hidden>
<h2>Is my version affected?</h2>
<p><label>Package <input name="package" list="-packages" placeholder="{example}" autocomplete="off" \
autocapitalize="none" spellcheck="false"></label>
<label>Version <input name="version" placeholder="{version}" autocomplete="off" autocapitalize="none" \
spellcheck="false"></label></p>
<datalist id="-packages"></datalist>
<div role="status"></div>
<p class="aside">This knows only the uses that were measured in this folder. \
<code>leakbisect audit</code> checks a whole lock file or environment{corpus}.</p>
</form>
<script type="application/json">{data}</script>"""

_FILTER = """<p class="filter" hidden><label>Filter <input type="search" autocomplete="off"
placeholder="e.g. no leak"></label> <span class="count" role="status"></span></p>"""


def _link(workload: str) -> str:
    return f"#{paths.anchor(workload)}"


def _lookup(digests: Sequence[Digest]) -> str:
    if not (entries := [entry for digest in digests for entry in digest.entries]):
        return ""
    answers = [digest.answer for digest in digests]
    example = next((entry for entry in entries if entry.windows), entries[0])
    return _LOOKUP.format(
        example=escape.html(f"e.g. {example.package}"),
        version=escape.html(f"e.g. {example.windows[0].first_bad if example.windows else example.releases[-1]}"),
        corpus="" if any(answer.is_case for answer in answers) else ", against the corpus too",
        data=json.dumps(lookup_data(entries, answers), separators=(",", ":")).replace("<", "\\u003c"),
    )


def _legend(lanes: Sequence[Lane]) -> str:
    shown = {state for lane in lanes for _, state in lane.releases} | {"unmeasured"}
    keys = (f"<span>{windows.key(state)} {bar[0]}</span>" for state, bar in windows.BARS.items() if state in shown)
    opening = "<span>Each bar runs over a package's releases, from old to new:</span>"
    return f'<p class="legend">{opening} {" ".join(keys)}</p>'


def _package(name: str, answers: Sequence[Answer], lanes: Sequence[Lane]) -> str:
    picture = windows.draw(lanes) if lanes else '<p class="aside">Its releases were not bisected.</p>'
    rows = export([overview.answer_table(answers, _link)]) if answers else ""
    return f'<section class="package">\n<header><h3>{escape.html(name)}</h3>\n{picture}</header>\n{rows}</section>'


def _packages(digests: Sequence[Digest]) -> str:
    groups = overview.by_package([digest.answer for digest in digests])
    lanes = sorted((lane for digest in digests for lane in digest.lanes), key=lambda lane: lane.workload)
    names = sorted({*groups, *(lane.package for lane in lanes)}, key=lambda n: (n == overview.NO_PACKAGE, n.lower(), n))
    if not names:
        return ""
    heading = export([Heading(2, "Every case, by package" if groups else "Releases")])
    parts = (_package(name, groups.get(name, ()), [lane for lane in lanes if lane.package == name]) for name in names)
    return "\n".join([heading, _FILTER * bool(groups), _legend(lanes) * bool(lanes), *parts])


def _summary(digests: Sequence[Digest]) -> str:
    """A user's own answers come before the look-up, which is what a reader of the corpus came for."""
    answers = [digest.answer for digest in digests]
    opening: list[Block] = [Heading(1, "Results"), overview.tally(answers)]
    leading = [_lookup(digests), export([*overview.incidents(answers, _link), *overview.scripts(answers, _link)])]
    if not all(answer.is_case for answer in answers):
        leading.reverse()
    return "\n".join([export(opening), *leading, _packages(digests), export([overview.glossary()])])


def _views(digests: Sequence[Digest]) -> str:
    """As full as the page has room for."""
    levels = ("\n".join(digest.views[level] for digest in digests) for level in range(len(_ROOM) + 1))
    fitting = next((text for room, text in zip(_ROOM, levels, strict=False) if len(text.encode()) <= room), None)
    return next(levels) if fitting is None else fitting


def page(digests: Sequence[Digest]) -> str:
    style, *scripts = (
        files(__package__).joinpath(name).read_text("utf-8") for name in ("page.css", "page.js", "lookup.js")
    )
    script = "".join(scripts)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    # Should some text ever escape its escaping, the browser still runs and fetches nothing.
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>leakbisect results</title>
<style>{style}{svg.STYLE}{windows.STYLE}</style>
</head>
<body>
<main>
<section class="overview">
{_summary(digests)}
</section>
{_views(digests)}
</main>
<script>{script}</script>
</body>
</html>
"""
