"""The files that are rendered from stored evidence, and what the terminal shows of it."""

import csv
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from benchmarks import report as benchmark
from markdown_it import MarkdownIt
from rich.console import Console

from leakbisect._cli.main import leakbisect
from leakbisect._corpus.load import load_corpus
from leakbisect._envfiles import read_script_metadata
from leakbisect._evidence.explanation import save_explanation
from leakbisect._evidence.results import Results
from leakbisect._report import curves, escape, terminal
from leakbisect._report.publish import publish, report_path
from leakbisect._report.render import render
from leakbisect._report.upstream import with_metadata
from support import evidence
from support.user import COMMAND
from support.workloads import calling

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@pytest.fixture(scope="module", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LEAKBISECT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    results = evidence.fill(tmp_path_factory.mktemp("results"))
    assert render(results) == []
    return results.folder


@pytest.fixture
def copy(folder, tmp_path):
    return Results(shutil.copytree(folder, tmp_path / "copy"))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def csv_rows(folder):
    return list(csv.DictReader(io.StringIO((folder / "results.csv").read_text("utf-8"))))


def words_of(picture):
    return [element.text for element in ElementTree.parse(picture).iter() if element.text]


def test_the_csv_has_numbers_and_puts_incidents_first(folder):
    patchy, small, default, bracketed, compared = csv_rows(folder)
    wanted = {"case": "patchy", "package": "tiny", "last_clean": "1.1", "first_bad": "1.2", "fixed_in": "1.5"}
    wanted |= {"verdict": "leak", "resource": "memory", "unit": "step", "process": "child 2 (worker)"}
    wanted |= {"verified": "2026-01-02", "basis": "bisected, confirmed", "stand_in": "A toy replaces the engine."}
    assert wanted.items() <= patchy.items()
    assert float(patchy["rate"]) == pytest.approx(2048, rel=0.01)
    assert [(row["verdict"], row["environments"]) for row in (small, default)] == [
        ("bounded", "small"),
        ("inconclusive", "default"),
    ]
    assert float(default["ceiling"]) == pytest.approx(5e9, rel=0.01)
    assert (bracketed["last_clean"], bracketed["first_bad"], bracketed["basis"]) == ("1.0", "1.2", "not bisected")
    assert (compared["package"], compared["verdict"]) == ("tiny", "leak")


def test_the_table_tells_a_stand_in_and_a_buffer_from_a_reproduced_leak(folder):
    table = (folder / "README.md").read_text("utf-8").split("\n\n")[1].splitlines()
    patchy, small, default = table[2:5]
    assert "(stand-in)" in patchy
    assert "Not a leak: the buffer is filling." in small
    assert "| bounded" in small
    assert "projects to 4.66 GiB" in default
    assert "**leak**" not in small + default


def test_each_kind_of_finding_has_its_facts_on_both_pages(folder):
    facts = ["inferred leak", "not measured", "not installable", "ImportError: no frobnicator", "Keep a cache"]
    facts += ["cache keeps one object per step.", "cache.kept", "the leak comes with tiny 1.0 to 1.2", "2026-01-02"]
    facts += ["installed by uv", "leakbisect bisect tiny patchy", "carries the leak"]
    for name in ("README.md", "index.html"):
        text = (folder / name).read_text("utf-8")
        assert [fact for fact in facts if fact not in text] == []


def test_every_link_and_picture_leads_somewhere(folder):
    for page in folder.rglob("*.md"):
        html = MARKDOWN.render(page.read_text("utf-8"))
        targets = re.findall(r'(?:href|src)="(?!https:)([^"]+)"', html)
        assert targets
        for target in targets:
            assert f'id="{target[1:]}"' in html if target.startswith("#") else (page.parent / target).is_file()


def test_pictures_have_units_and_name_what_they_mark(folder):
    edges = words_of(folder / "plots/patchy/tiny-edges.svg")
    assert {"tiny 1.1: flat", "tiny 1.2: leak", "warm-up", "steps", "+ MiB of heap in use", "main"} <= set(edges)
    rates = words_of(folder / "plots/patchy/tiny-memory-rates.svg")
    assert {"1.2 to 1.4", "1 KiB", "untestable", "inferred to leak", "not measured", "nothing to install"} <= set(rates)
    assert words_of(folder / "plots/buffer/runs.svg").count("plateau") == 1


def test_a_small_leak_is_not_hidden_by_a_large_warm_up(tmp_path):
    probe = benchmark.drawn_probe(lambda step: 20 * step + (step > 0) * (50 << 20))
    results = Results(tmp_path)
    results.save(evidence.runs(evidence.case("small"), only=probe))
    render(results)
    assert "+ KiB of heap in use after warm-up" in words_of(tmp_path / "plots/small/runs.svg")
    assert curves.spark(probe) == "▁▂▃▄▅▆▇█"


def test_a_short_clean_run_is_drawn_on_a_scale_where_the_leak_would_show(tmp_path):
    short = replace(evidence.FLAT, series=evidence.FLAT.series.between(0, 10))
    results = Results(tmp_path)
    results.save(evidence.runs(evidence.case("short"), clean=short, leaking=evidence.LEAK))
    render(results)
    labels = {"+ KiB of heap in use, own scale", "+ MiB of heap in use"}
    assert labels <= set(words_of(tmp_path / "plots/short/runs.svg"))


@pytest.mark.parametrize("samples", [0, 1, 2])
def test_probes_that_ended_at_once_are_still_reported(tmp_path, samples):
    probe = replace(evidence.failed("Killed"), series=evidence.LEAK.series.between(0, samples))
    whole = benchmark.drawn_bisection("early.py", releases=2)
    rows = tuple(replace(row, probe=probe) for row in whole.releases)
    results = Results(tmp_path)
    results.save(replace(whole, answer="could not tell", releases=rows, windows=(), specifier=""))
    results.save(evidence.runs(whole.about, unbuilt=replace(probe, contents=None, series=None), early=probe))
    assert render(results) == []
    assert [(row["verdict"], row["rate"]) for row in csv_rows(tmp_path)] == [("untestable", "")]
    assert "Killed" in (tmp_path / "index.html").read_text("utf-8")


def test_the_same_evidence_gives_the_same_bytes_anywhere(folder, tmp_path):
    shutil.copytree(folder / "evidence", tmp_path / "evidence")
    shutil.copy(folder / ".leakbisect", tmp_path)
    elsewhere = {"TZ": "Asia/Tokyo", "LC_ALL": "C", "PYTHONHASHSEED": "7", "PYTHONIOENCODING": "ascii", "COLUMNS": "80"}
    done = subprocess.run([*COMMAND, "report", "--results", tmp_path], env=os.environ | elsewhere, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert contents(tmp_path) == contents(folder)
    assert b"\x1b" not in done.stdout
    assert b"patchy*" in done.stdout


def test_stale_files_go_and_other_files_stay(copy):
    report = copy.folder / "reports/patchy/tiny.md"
    theirs = [copy.folder / "notes.md", report.with_name("draft.md"), copy.folder / "plots/buffer/mine.svg"]
    for path in theirs:
        shutil.copy(report, path)
    for name in ("patchy", "buffer"):
        shutil.rmtree(copy.folder / "evidence" / name)
    assert render(copy) == []
    assert all(path.exists() for path in theirs)
    assert not any(path.exists() for path in (report, copy.folder / "plots/patchy", theirs[2].with_name("runs.svg")))


def test_a_file_of_the_users_under_one_of_our_names_is_kept(copy):
    (copy.folder / "index.html").write_text("mine")
    [problem] = render(copy)
    assert "index.html was not written by leakbisect" in problem
    assert (copy.folder / "index.html").read_text() == "mine"


def test_publishing_touches_only_what_changed(copy):
    publish(copy)
    untouched, lost = copy.folder / "plots/buffer/runs.svg", copy.folder / "plots/patchy/tiny-edges.svg"
    before = untouched.stat()
    added = benchmark.drawn_bisection("added.py", releases=6)
    copy.save(added)
    publish(copy)
    assert report_path(copy, added).is_file()
    lost.unlink()
    publish(copy)
    assert lost.is_file()
    assert (untouched.stat().st_ino, untouched.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_publishing_nothing_new_does_not_load_pandas(copy):
    publish(copy)
    code = (
        "import sys, pathlib; from leakbisect._report.publish import publish, Results;"
        "publish(Results(pathlib.Path(sys.argv[1]))); sys.exit('pandas' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, copy.folder]).returncode == 0


def test_damaged_evidence_is_named_and_the_rest_is_rendered(copy):
    (copy.folder / "evidence/buffer/runs.json").write_text("{")
    [problem] = render(copy)
    assert "runs.json is damaged" in problem
    assert [row["case"] for row in csv_rows(copy.folder)] == ["patchy", "also-leaks", "compared.py"]
    for path in copy.folder.glob("evidence/**/*.json"):
        path.write_text("")
    assert len(render(copy)) == 5
    assert csv_rows(copy.folder) == []


def test_report_needs_evidence_of_any_kind_and_a_folder_of_ours(user):
    assert "holds no evidence" in user.refusal("report")
    user.write("theirs/README.md", "mine")
    assert "will not overwrite" in user.refusal("report", "--results", "theirs")
    save_explanation(Results(user.results), evidence.explanation(evidence.case("explained")))
    assert "cache.kept" in (user.folder / user.json("report")["page"]).read_text("utf-8")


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


def test_a_process_named_after_its_path_is_shown_without_it(tmp_path):
    label = "child 2 (/home/somebody/.c)"
    tracks = [replace(track, label=label) for track in evidence.LEAK.series.processes]
    verdict, series = replace(evidence.LEAK.verdict, process=label), replace(evidence.LEAK.series, processes=tracks)
    results = Results(tmp_path)
    results.save(evidence.runs(evidence.case("named"), only=replace(evidence.LEAK, verdict=verdict, series=series)))
    render(results)
    assert csv_rows(tmp_path)[0]["process"] == "child 2"
    assert [path.suffix for path, content in contents(tmp_path).items() if b"somebody" in content] == [".json"]


def test_the_header_replaces_the_scripts_own():
    source = '#!/bin/python\n# /// script\n# dependencies = ["tiny", "old"]\n#\n# ///\nimport tiny\n'
    script = with_metadata(source, evidence.LEAK.contents)
    listing = read_script_metadata(script, "job.py")
    assert (list(listing.requirements), listing.python) == (["tiny==1.2"], "3.11")
    assert script.endswith("# ]\n# ///\nimport tiny\n")


def test_the_upstream_report_of_a_real_bisection_reproduces_the_leak(user, index):
    index.publish_history("tiny", "1.0 1.1", leaks=["1.1"])
    user.write("mine/job.py", "import sys, near\nassert sys.argv[1:] == ['a b']\n" + calling("tiny"))
    user.write("mine/near.py", "")
    done = user.run("bisect", "tiny", "mine/job.py", "--", "a b")
    assert re.search(r"1\.1 +leak .*▁.*█", done.stdout)
    report = (user.results / "reports/job.py/tiny.md").read_text("utf-8")
    assert report.startswith("# Memory leak with tiny 1.1 and later\n\n**tiny 1.1 introduced a leak")
    for private in (str(user.folder), index.url):
        assert not [path for path, content in contents(user.results).items() if private.encode() in content]

    script, command, _ = (token.content for token in MARKDOWN.parse(report) if token.type == "fence")
    shutil.rmtree(user.folder / "mine")
    user.write("job.py", script)
    user.write(*re.findall(r"own folder, among them: (.*)\.", report), "")
    assert "job.py: leak" in user.run(*shlex.split(command)[1:], status=1).stdout


def printed(findings, encoding="utf-8", **settings):
    stream = io.TextIOWrapper(io.BytesIO(), encoding)
    console = Console(file=stream, width=80, **{"force_terminal": False, **settings})
    for finding in findings:
        {"runs": terminal.print_runs, "bisection": terminal.print_bisection}[finding.kind](console, finding)
    terminal.print_summary(console, findings)
    stream.seek(0)
    return stream.read()


def test_the_terminal_has_curves_and_fits_80_columns():
    probes = {"offline-without-estimators": evidence.STILL_FILLING, "small": evidence.BOUNDED, "none": evidence.FLAT}
    findings = [evidence.patchy_bisection(), evidence.runs(evidence.case("buffer"), **probes)]
    shown = printed(findings, force_terminal=True, color_system=None)
    assert max(map(len, shown.splitlines())) <= 80
    assert all(curve in shown for curve in ("▁▂▃▄▅▆▇█", "▁▆██████", "▁▁▁▁▁▁▁▁", "inconclusive"))
    assert "_.-~=+*#" in printed(findings, "ascii")


@pytest.mark.parametrize(("variables", "has_colour"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_a_terminal_gets_colour_unless_it_is_declined(copy, user, variables, has_colour):
    user.environ.pop("NO_COLOR", None)
    user.environ |= {"FORCE_COLOR": "1", "TERM": "xterm", **variables}
    shown = user.run("report", "--results", copy.folder).stdout
    assert bool(re.search(r"\x1b\[(\d;)?3\dm", shown)) == has_colour


def test_every_command_has_an_example():
    commands = [leakbisect, *leakbisect.commands.values()]
    assert [c.name for c in commands if not re.search(r"Examples?:\n +.*leakbisect ", c.help)] == []


def test_the_shell_completes_case_names_and_otherwise_files(user):
    def complete(typed):
        user.environ |= {"_LEAKBISECT_COMPLETE": "bash_complete", "COMP_CWORD": "2"}
        user.environ["COMP_WORDS"] = f"leakbisect run {typed}"
        return user.run().stdout.split()

    name = next(iter(load_corpus().cases))
    assert complete(name[:-1]) == [f"plain,{name}"]
    assert complete("./tr") == ["file,./tr"]
    user.environ["LEAKBISECT_CORPUS"] = str(user.write("envs.yaml", "cases: ["))
    assert complete("p") == ["file,p"]


def test_the_benchmark_runs(capsys):
    assert benchmark.main(["--probes", "20"]) == 0
    assert "20 probes" in capsys.readouterr().out
