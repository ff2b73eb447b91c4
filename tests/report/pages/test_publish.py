"""Any evidence can be rendered, and rendering again touches only what is ours and has changed."""

import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
from dataclasses import replace

import pytest
from benchmarks import report as benchmark

from leakbisect._model.evidence import Results
from leakbisect._report.pages.publish import publish, render, report_path
from support import evidence
from support.rendered import contents, csv_rows, tables_of
from support.user import COMMAND


def opened_by_publishing_twice(results):
    """The files that each call opens. In a process of its own, since an audit hook cannot be removed."""
    code = """
        import json, pathlib, sys
        from leakbisect._model.evidence import Results
        from leakbisect._report.pages.publish import publish
        calls = []
        sys.addaudithook(lambda event, details: event == "open" and calls[-1].append(str(details[0])))
        for _ in range(2):
            calls.append([])
            publish(Results(pathlib.Path(sys.argv[1])))
        print(json.dumps(calls))
    """
    return json.loads(subprocess.check_output([sys.executable, "-c", textwrap.dedent(code), results.folder]))


def test_stale_files_go_and_other_files_stay(copy):
    report = copy.folder / "reports/patchy/tiny.md"
    theirs = [copy.folder / "notes.md", report.with_name("draft.md"), copy.folder / "plots/buffer/mine.svg"]
    assert report.with_name("tiny-reproducer.py").exists()
    for path in theirs:
        shutil.copy(report, path)
    for name in ("patchy", "buffer"):
        shutil.rmtree(copy.folder / "evidence" / name)
    assert render(copy) == []
    assert all(path.exists() for path in theirs)
    assert not report.with_name("tiny-reproducer.py").exists()
    assert not any(path.exists() for path in (report, copy.folder / "plots/patchy", theirs[2].with_name("runs.svg")))
    assert not any(path.exists() for path in (copy.folder / "osv", *copy.folder.glob("cases/patchy.*")))


@pytest.mark.parametrize("name", ["index.html", "known-leaks.json", "cases/patchy.md"])
def test_a_file_of_the_users_under_one_of_our_names_is_kept(copy, rendered, name):
    (copy.folder / name).write_text("mine")
    for _ in range(2):
        [problem] = publish(copy)
        assert f"{name} was not written by leakbisect" in problem
    assert (copy.folder / name).read_text() == "mine"
    (copy.folder / name).unlink()
    assert publish(copy) == []
    assert contents(copy.folder) == contents(rendered)


def test_one_new_run_reads_and_writes_only_what_concerns_it(copy):
    publish(copy)
    copy.save(evidence.runs(evidence.case("also-leaks", package="tiny"), leaking=evidence.LEAK))
    before = {name: (copy.folder / name).stat().st_ino for name in contents(copy.folder)}
    opened, opened_again = opened_by_publishing_twice(copy)
    own = {"cases/also-leaks.md", "cases/also-leaks.html", "plots/also-leaks/runs.svg"}
    shared = {"README.md", "index.html", "results.csv"}
    unchanged = {"known-leaks.json", "cases/page.css", "reports/also-leaks/environment-reproducer.py"}
    read = {str(name) for name in before if str(copy.folder / name) in opened}
    assert read == {"evidence/also-leaks/runs.json", *own, *shared, *unchanged}
    written = {str(name) for name, inode in before.items() if (copy.folder / name).stat().st_ino != inode}
    assert own <= written <= own | shared
    assert not [name for name in before if str(copy.folder / name) in opened_again]


def test_publishing_step_by_step_gives_the_bytes_of_a_full_rendering(copy):
    folder, patchy = copy.folder, evidence.patchy_bisection()
    later = replace(evidence.LEAK, measured=evidence.LEAK.measured.replace(year=2027))
    runs = folder / "evidence/buffer/runs.json"
    changes = [
        lambda: copy.save(evidence.drawn_history("added.py", "tiny", "1.0:flat 1.1:leak")),
        lambda: copy.save(evidence.runs(replace(patchy.about, incident=3, cause="a new cause"), only=later)),
        lambda: (folder / "evidence/patchy/bisect-tiny.json").unlink(),
        lambda: shutil.copytree(folder / "evidence/added.py", folder / "evidence/added.py-old"),
        lambda: runs.write_bytes(runs.read_bytes().replace(b"A buffer fills", b"A bucket fills")),
        lambda: (folder / "cases/buffer.md").unlink(),
        lambda: runs.write_text("{"),
        lambda: shutil.rmtree(runs.parent),
    ]
    publish(copy)
    for number, change in enumerate(changes):
        change()
        problems, published = publish(copy), contents(folder)
        assert (render(copy), contents(folder)) == (problems, published), number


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


def test_a_bisection_along_an_axis_without_versions_is_rendered(tmp_path):
    whole = benchmark.drawn_bisection("arenas.py", releases=2)
    rows = tuple(replace(row, version=label) for row, label in zip(whole.releases, ["few", "many"], strict=True))
    results = Results(tmp_path)
    results.save(replace(whole, answer="no leak", releases=rows, windows=(), specifier=""))
    assert render(results) == []
    assert tables_of(tmp_path / "README.md")[0][0][1].startswith("No leak")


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
    assert "Killed" in (tmp_path / "cases/early.py.html").read_text("utf-8")


def test_damaged_evidence_is_named_and_the_rest_is_rendered(copy):
    (copy.folder / "evidence/buffer/runs.json").write_text("{")
    [problem] = render(copy)
    assert "runs.json is damaged" in problem
    assert [row["case"] for row in csv_rows(copy.folder)] == ["patchy", "also-leaks", "compared.py"]
    for path in copy.folder.glob("evidence/**/*.json"):
        path.write_text("")
    assert len(render(copy)) == 5
    assert csv_rows(copy.folder) == []


def test_a_process_named_after_its_path_is_shown_without_it(tmp_path):
    label = "child 2 (/home/somebody/.c)"
    tracks = [replace(track, label=label) for track in evidence.LEAK.series.processes]
    verdict, series = replace(evidence.LEAK, process=label), replace(evidence.LEAK.series, processes=tracks)
    results = Results(tmp_path)
    results.save(
        evidence.runs(evidence.case("named"), only=replace(evidence.LEAK.with_verdict(verdict), series=series))
    )
    render(results)
    assert csv_rows(tmp_path)[0]["process"] == "child 2"
    assert [path.suffix for path, content in contents(tmp_path).items() if b"somebody" in content] == [".json"]


@pytest.mark.heavy
def test_the_benchmark_runs(capsys):
    benchmark.main(["--probes", "20"])  # its status says whether this machine is quick enough
    assert re.search(r"20 probes(.*\n)+audit: \d", capsys.readouterr().out)


def test_the_same_evidence_gives_the_same_bytes_anywhere(rendered, tmp_path):
    shutil.copytree(rendered / "evidence", tmp_path / "evidence")
    shutil.copy(rendered / ".leakbisect", tmp_path)
    elsewhere = {"TZ": "Asia/Tokyo", "LC_ALL": "C", "PYTHONHASHSEED": "7", "PYTHONIOENCODING": "ascii", "COLUMNS": "80"}
    done = subprocess.run([*COMMAND, "report", "--results", tmp_path], env=os.environ | elsewhere, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert contents(tmp_path) == contents(rendered)
    assert b"\x1b" not in done.stdout
    assert b"patchy*" in done.stdout
