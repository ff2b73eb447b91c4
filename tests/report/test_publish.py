"""Rendering again touches only what is ours and has changed."""

import shutil
import subprocess
import sys

from benchmarks import report as benchmark

from leakbisect._report.publish import publish, report_path
from leakbisect._report.render import render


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
