"""The ends of a search through a real repository, whose commits behave as their subjects say."""

import pytest

from leakbisect._axes.commits import Commits
from leakbisect._commands.own_project import open_stretch
from leakbisect._compare.ends import Ends
from leakbisect._measure.pool import Pool
from leakbisect._report.wording import words
from support import scripted
from support.git import Project

BEHAVIOURS = {
    ".": scripted.clean,
    "L": scripted.leaking(),
    "s": scripted.leaking(100),
    "x": scripted.broken,
    "b": scripted.buffer(),
    "B": scripted.buffer(leak=2000),
    "9": scripted.leaking(shown_at=20_000),
}


class Silent:
    def doing(self, job, activity):
        pass


class Numbered(Commits):
    def _at(self, commit, job):
        return scripted.job_with(job, own=self.repository.describe(commit).subject)


@pytest.fixture
def search(tmp_path, monkeypatch):
    monkeypatch.setenv("LEAKBISECT_CACHE_DIR", str(tmp_path / "cache"))
    project = Project(tmp_path / "project")

    def search(history, good):
        """The position of the clean end, or the answer and its reason."""
        hashes = [project.commit(str(number)) for number in range(len(history))]
        stretch = open_stretch(project.folder, None if good is None else hashes[good], None)
        pool = Pool(scripted.Scripted(lambda versions: BEHAVIOURS[history[int(versions["own"])]]), 1)
        commits = Numbered("own", stretch.repository, scripted.PROGRAM, Silent())
        found = Ends(commits, stretch.bad, pool, lambda commit: f"#{hashes.index(commit)}").find(stretch.good)
        return hashes.index(found[0]) if isinstance(found, tuple) else f"{found.answer}: {words(found.reason)}"

    return search


@pytest.mark.parametrize(
    ("history", "good", "start"),
    [("..LL", 0, 0), ("....LLL", None, 2), ("ssLL", None, 1), ("bbBB", None, 1), (".999", None, 0), (".xLL", None, 0)],
)
def test_a_clean_end_is_found(search, history, good, start):
    assert search(history, good) == start


@pytest.mark.parametrize(
    ("history", "good", "expected"),
    [
        ("LL", 0, "leaks alike: both #0 and #1 leak alike"),
        ("99", 0, "leaks alike: both #0 and #1 leak alike"),
        ("LLL", None, "leaks alike: every commit that was tried leaks alike, from #2 back to the first, #0"),
        ("..", 0, "no leak: neither #0 nor #1 leaks"),
        ("x.", 0, "no leak: nothing leaks at #1"),
        (".b", None, "no leak: nothing leaks at #1"),
        ("L.", 0, "could not tell: the leak is in #0 and not in #1"),
        (".x", 0, "could not tell: the workload does not run at #1"),
        ("xL", 0, "could not tell: the workload does not run at #0. Give a newer --good"),
        ("xxLLLL", None, "could not tell: the leak is already there at #2"),
    ],
)
def test_ends_that_do_not_differ_get_one_message(search, history, good, expected):
    assert search(history, good).startswith(expected)
