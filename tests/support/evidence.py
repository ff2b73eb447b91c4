"""Stored findings of every kind, for the tests of what is rendered from them."""

from dataclasses import replace
from datetime import date
from itertools import groupby

from benchmarks.report import SOURCE, drawn_bisection, drawn_probe
from packaging.version import Version

from leakbisect._corpus.indexing import advised
from leakbisect._model.change import Change
from leakbisect._model.evidence import Results
from leakbisect._model.explanation import Explanation, Holder, Shares, Site, Tally
from leakbisect._model.findings import (
    Bisection,
    Commit,
    CommitSearch,
    Diff,
    Edge,
    ReleaseRow,
    Run,
    Runs,
    Window,
    WorkloadInfo,
)
from leakbisect._model.meters import MEMORY
from leakbisect._model.remark import remark, verbatim
from leakbisect._model.verdict import Verdict
from leakbisect._search.axes import specifier_excluding

HOSTILE = '=1+1 <img src=x onerror="document.title=1"></pre></svg></script> [a](b) | **b** ``` '
HOSTILE += "\x1b[31m\x1b]0;t\x07\n# h [red]"

FLAT = drawn_probe(lambda step: 0)
LEAK = drawn_probe(lambda step: 900 * step, "1.2")
BOUNDED = drawn_probe(lambda step: 5000 * min(step, 4000))
STILL_FILLING = drawn_probe(lambda step: 5000 * step, horizon=1_000_000)


def failed(output, reason="it raised"):
    verdict = Verdict("untestable", "step", reason=remark("raised", error=reason))
    return replace(FLAT.with_verdict(verdict), series=None, output=output)


def case(name, **details):
    return WorkloadInfo(name, True, f"{name}.py", SOURCE, **{"report": "https://github.com/o/tiny/issues/7", **details})


def run(about, env, probe, **more):
    return probe.extended(Run, workload=about.name, env=env, **more)


def runs(about, **probes):
    return Runs(about, ("leakbisect", "run", about.name), tuple(run(about, *pair) for pair in probes.items()))


def diff(about, good, bad, answer, **more):
    """Of two environments called old and new."""
    sides = {"good": run(about, "old", good), "bad": run(about, "new", bad)}
    return Diff(about=about, command=("leakbisect", "diff"), answer=answer, **sides, **more)


def explanation(about, text="cache"):
    piles = (Tally(f"{text} type", 400, 360_000),)
    return Explanation(
        about,
        ("leakbisect", "explain", about.name),
        "active",
        "3.11.9",
        Verdict(**LEAK.verdict_fields()),
        LEAK.measured,
        summary=f"{text} keeps one object per step.",
        traced=400,
        shares=Shares(900, None, 0),
        types=piles,
        sites=(Site((f"{text}.py:4",), 400, 360_000, text),),
        holders=(Holder(verbatim(f"{text}.kept"), True, 360_000, piles),),
    )


def patchy_bisection():
    """With a release of every status, and a commit."""
    whole = drawn_bisection("patchy", releases=12)
    rows = list(whole.releases)
    rows[0], rows[3] = ReleaseRow("1.0", "not installable"), ReleaseRow("1.3", "inferred leak")
    rows[7], rows[8] = ReleaseRow("1.7", "not measured"), replace(rows[8], probe=failed("ImportError: no frobnicator"))
    search = CommitSearch(
        "introduced", "1.1", "1.2", Commit("abcdef0123" * 4, "Keep a cache", date(2024, 2, 9)), count=9
    )
    about = case("patchy", title="Work is kept", incident=1, package="tiny", stand_in="A toy replaces the engine.")
    windows = (replace(whole.windows[0], commits=(search,)),)
    return replace(whole, about=about, releases=tuple(rows), windows=windows, complete=False)


def drawn_history(name, package, history, **about):
    """`history` has a word for each release: its version, and `:leak` or `:flat` if it was measured."""
    rows = []
    for version, _, kind in (word.partition(":") for word in history.split()):
        probe = {"leak": LEAK, "flat": FLAT, "broken": failed("ImportError")}.get(kind)
        rows.append(ReleaseRow(version, "measured" if probe else "not measured", probe=probe))
    judged = [row for row in rows if row.probe in (LEAK, FLAT)]
    stretches = [[row.version for row in rows] for _, rows in groupby(judged, lambda row: row.probe is LEAK)]
    windows = []
    for place, versions in enumerate(stretches):
        if (judged[0].probe is LEAK) == (place % 2 == 0) and len(stretches) > 1:
            before = stretches[place - 1][-1] if place else None
            after = stretches[place + 1][0] if place + 1 < len(stretches) else None
            sides = [("introduced", before, versions[0]), ("fixed", after, versions[-1])]
            changes = {clean: (Change(package, clean, bad),) for _, clean, bad in sides}
            edges = tuple(Edge(r, c, b, True, 3, 3, "3.11.9", changes[c], changes[c], ()) for r, c, b in sides if c)
            windows.append(Window(MEMORY, before, versions[0], versions[-1], after, edges=edges))
    answer = "windows" if windows else "leaks alike" if judged[0].probe is LEAK else "no leak"
    subject = case(name, package=package, **about) if about else WorkloadInfo(name, False, name, SOURCE)
    command = ("leakbisect", "bisect", package, name)
    versions = [Version(Version(row.version).public) for row in rows]
    place_of = {row.version: place for place, row in enumerate(rows)}.get
    bad = {each for w in windows for each in versions[place_of(w.last_clean, -1) + 1 : place_of(w.first_fixed)]}
    found = Bisection(
        about=subject,
        command=command,
        package=package,
        range="",
        answer=answer,
        releases=tuple(rows),
        windows=tuple(windows),
        plateaus=(),
        complete=False,
        specifier=specifier_excluding(bad, versions, versions, whole_series=package == "python"),
    )
    return advised(found, [])


def unconfirmed(bisection):
    [window] = bisection.windows
    edges = tuple(replace(edge, confirmed=False, agreeing=1, culprits=()) for edge in window.edges)
    return replace(bisection, windows=(replace(window, edges=edges),), specifier="", upgrade_to=None, pin=None)


def fill_with_histories(folder):
    """Windows of every shape."""
    results = Results(folder)
    twice = "0.9 1.0:flat 1.1:broken 1.2:leak 1.3 1.10:leak 1.10.post1:flat 2.0rc1 2.0:flat 2.1:leak"
    fix = "https://github.com/o/tiny/pull/8"
    for bisection in (
        drawn_history("twice", "my-pkg", twice, title="Work is kept", cause="a cache has no bound", fix=fix),
        drawn_history("early", "my-pkg", "1.0:flat 1.1:flat 2.0:flat", title="No leak here"),
        drawn_history("always", "old", "1.0:leak 1.1:leak 1.2 1.3:flat", title="From the start"),
        drawn_history("alike", "alike", "1.0:leak 1.1:leak", title="In every release"),
        unconfirmed(drawn_history("shaky", "shaky", "1.0:flat 1.1:leak 1.2:flat", title="Now and then")),
        drawn_history("built", "built", "1.0+cpu:flat 1.1+cpu:leak 1.2+cpu:flat", title="A local build"),
        drawn_history("interned", "python", "3.11:flat 3.12:leak 3.13:flat", title="Strings are kept"),
    ):
        results.save(bisection)
    return results


def fill(folder):
    results, patchy = Results(folder), patchy_bisection()
    buffer = case("buffer", title="A buffer fills", incident=2, finding="Not a leak: the buffer is filling.")
    changes = (Change("other", "1", "2"), Change("tiny", "1.0", "1.2"))
    compared = WorkloadInfo("compared.py", False, "compared.py", SOURCE)
    for finding in (
        patchy,
        runs(buffer, small=BOUNDED, default=STILL_FILLING, control=FLAT),
        runs(
            case("also-leaks", package="tiny"),
            before=FLAT,
            leaking=LEAK,
            switched_off=LEAK.with_verdict(FLAT),
        ),
        diff(compared, FLAT, LEAK, "culprits", differences=changes, culprits=changes[1:]),
    ):
        results.save(finding)
    results.save(explanation(patchy.about))
    return results


def fill_with_hostile_text(folder):
    """The same text in every place that a user, a package or a workload can write to."""
    results, text = Results(folder), HOSTILE
    about = WorkloadInfo(text, True, text, text, text, f"javascript:{text}", stand_in=text, finding=text)
    about = replace(about, library=text, cause=text, fix=f"javascript:{text}", advice=text, topic=text)
    tracks = [replace(track, label=text) for track in LEAK.series.processes]
    leak = replace(
        LEAK,
        process=text,
        reason=verbatim(text),
        series=replace(LEAK.series, processes=tracks, gauges={text: [1.0]}),
        arguments=(text,),
        notes=(verbatim(text),),
    )
    whole = drawn_bisection("x", releases=7)
    rows = tuple(replace(row, probe=leak) if row.version == "1.2" else row for row in whole.releases)
    results.save(replace(whole, about=about, command=("leakbisect", text), releases=rows, notes=(verbatim(text),)))
    results.save(
        Runs(
            about,
            (text,),
            (
                run(about, text, leak, expected=verbatim(text), as_expected=False, expected_because=text),
                run(about, "broken", failed(text, text)),
            ),
        )
    )
    results.save(explanation(about, text))
    return results
