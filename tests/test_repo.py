"""`bisect --repo`, on a repository with a C extension that the tests create."""

import os
import shutil
import subprocess
import sys

import pytest

from leakbisect._history.repository import Repository
from leakbisect._history.search import earlier_start, find_turn
from support.packages import CLEAN, leaking
from support.workloads import calling

SOURCE = """
#include <Python.h>
static void *volatile last;
static PyObject *work(PyObject *self, PyObject *unused) {
    last = memset(malloc(2000), 1, 2000);
    %s
    Py_RETURN_NONE;
}
static PyMethodDef methods[] = {{"work", work, METH_NOARGS, NULL}, {NULL}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "native", NULL, -1, methods};
PyMODINIT_FUNC PyInit_native(void) { return PyModule_Create(&module); }
"""
FREES, LEAKS, BROKEN = SOURCE % "free(last);", SOURCE % "", "#error unfinished\n"
# It needs a tool and a variable that it does not declare, as old projects do.
BACKEND = """
import os, subprocess, sysconfig, zipfile
import toolbox

def build_wheel(folder):
    with open(os.environ["BUILD_LOG"], "a") as log:
        log.write("built\\n")
    subprocess.check_call(["cc", "-shared", "-fPIC", "-I", sysconfig.get_path("include"), "native.c", "-o", "n.so"])
    with zipfile.ZipFile(os.path.join(folder, "native-0-py3-none-any.whl"), "w") as wheel:
        wheel.write("n.so", "native.so")
        wheel.writestr("native-0.dist-info/METADATA", "Metadata-Version: 2.1\\nName: native\\nVersion: 0\\n")
        wheel.writestr("native-0.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: false\\nTag: py3-none-any\\n")
        wheel.writestr("native-0.dist-info/RECORD", "")
"""
PURE_BACKEND = """
import os, zipfile

def build_wheel(folder, *settings):
    with zipfile.ZipFile(os.path.join(folder, "pure-0-py3-none-any.whl"), "w") as wheel:
        wheel.write("pure.py")
        wheel.writestr("pure-0.dist-info/METADATA", "Metadata-Version: 2.1\\nName: pure\\nVersion: 0\\n")
        wheel.writestr("pure-0.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr("pure-0.dist-info/RECORD", "")
    return "pure-0-py3-none-any.whl"
"""
PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


class Project:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.git("init", "--initial-branch=main")

    def git(self, *words):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        variables = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        done = subprocess.run(
            ["git", *identity, *words], cwd=self.folder, env=variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, subject, files=None, tag=None):
        for name, text in (files or {}).items():
            (self.folder / name).write_text(text)
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "-m", subject)
        if tag:
            self.git("tag", "--annotate", "-m", tag, tag)
        return self.git("rev-parse", "HEAD")

    def merge(self, branch):
        self.git("switch", "main")
        self.git("merge", "--no-ff", "-m", f"Merge {branch}", branch)
        return self.git("rev-parse", "HEAD")

    def fetched(self):
        repository = Repository(str(self.folder))
        repository.update()
        return repository

    def holds(self, *names):
        """A test of commits: whether they have all these files; untestable while they have `broken`."""

        def test(commit):
            files = set(self.git("ls-tree", "--name-only", commit).split())
            return None if "broken" in files else files >= set(names)

        return test


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("LEAKBISECT_CACHE_DIR", str(tmp_path / "cache"))
    return Project(tmp_path / "project")


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.early
@pytest.mark.skipif(not shutil.which("cc") or sys.platform != "linux", reason="needs a C compiler for Linux")
def test_from_releases_to_the_first_bad_and_the_fixing_commit(user, index, project, tmp_path):
    project.commit("Start", {"native.c": FREES, "backend.py": BACKEND, "pyproject.toml": PYPROJECT})
    project.git("switch", "-c", "maintenance")
    project.commit("Release from a branch", tag="v1.0")
    project.git("switch", "-c", "feature", "main")
    project.commit("Begin a rewrite", {"native.c": BROKEN})
    project.commit("Finish the rewrite", {"native.c": FREES + "\n"})
    first_bad = project.commit("Forget to free", {"native.c": LEAKS})
    project.merge("feature")
    project.git("tag", "native-1.1")
    fix = project.commit("Free it again", {"native.c": FREES}, tag="v1.2.0")
    (project.folder / "native.c").write_text("work in progress")
    before = snapshot(project.folder)
    for version, code in (("1.0", CLEAN), ("1.1", leaking()), ("1.2", CLEAN)):
        index.publish("native", version, code)
    index.publish("toolbox", "1.0", day="2022-01-01")
    user.write("job.py", calling("native"))
    words = ("native", "job.py", "--repo", str(project.folder))

    refused = user.run("bisect", *words, status=125).stdout
    assert "1.1 introduced a leak" in refused
    assert "No module named 'toolbox'" in refused
    assert "--build-with" in refused

    log = tmp_path / "builds.log"
    words += ("--build-with", "toolbox", "--build-setenv", f"BUILD_LOG={log}")
    [window] = user.bisect(*words)["windows"]
    assert [(found["role"], found["commit"]["hash"]) for found in window["commits"]] == [
        ("introduced", first_bad),
        ("fixed", fix),
    ]
    built = [folder.name.partition("-")[0] for folder in (user.cache / "wheels").iterdir()]
    # The commit that ends one search and starts the other was built once, and the broken one was tried.
    assert len(log.read_text().split()) == len(set(built)) + 1
    assert snapshot(project.folder) == before
    assert not any(str(log).encode() in content for content in snapshot(user.results).values())


def test_a_branch_that_forked_before_the_leak_gets_no_credit_for_the_fix(project):
    project.commit("Start")
    project.git("branch", "old")
    leaky = project.commit("Leak", {"leak": ""})
    project.git("switch", "old")
    for number in range(6):
        project.commit(f"Unrelated {number}")
    project.merge("old")
    project.git("rm", "leak")
    fix = project.commit("Fix")
    tip = project.commit("Release", tag="v2")
    leaks = project.holds("leak")
    assert find_turn(project.fetched(), leaky, tip, lambda commit: not leaks(commit)).suspects == (fix,)


def test_a_merge_is_named_when_neither_parent_leaks(project):
    start = project.commit("Start", tag="v1")
    project.git("switch", "-c", "side")
    project.commit("One half", {"a": ""})
    project.git("switch", "main")
    project.commit("The other", {"b": ""})
    merge = project.merge("side")
    tip = project.commit("Later", tag="v2")
    assert find_turn(project.fetched(), start, tip, project.holds("a", "b")).suspects == (merge,)


def test_commits_that_do_not_build_are_suspects_and_never_the_answer(project):
    start = project.commit("Start", tag="v1")
    last_clean = project.commit("Fine")
    hidden = [project.commit("Break", {"broken": ""}), project.commit("Leak", {"leak": ""})]
    project.git("rm", "broken")
    mended = project.commit("Mend")
    tip = project.commit("Release", tag="v2")
    turn = find_turn(project.fetched(), start, tip, project.holds("leak"))
    assert (turn.before, turn.suspects) == (last_clean, (*hidden, mended))


def test_a_leak_that_is_older_than_the_branch_point_is_followed_back(project):
    project.commit("Start", tag="v1")
    first_bad = project.commit("Leak", {"leak": ""})
    fork = [project.commit(f"Later {number}") for number in range(4)][-1]
    repository, leaks = project.fetched(), project.holds("leak")
    assert find_turn(repository, earlier_start(repository, fork, leaks), fork, leaks).suspects == (first_bad,)


def test_tags_as_projects_write_them(project):
    tags = {"v1.0.0": "1.0", "1.1": "1.1.0", "rel_1_2_3": "1.2.3", "h5py-1.3": "1.3", "release/1.4rc1": "1.4rc1"}
    commits = {version: project.commit(tag, tag=tag) for tag, version in tags.items()}
    for tag in ("other-1.3", "other-2.0", "v3.0", "3.0", "v11.5"):
        project.commit(tag, tag=tag)
    repository = project.fetched()
    assert {version: repository.release("h5py", version) for version in commits} == commits
    assert [repository.release("h5py", version) for version in ("2.0", "3.0", "1.5")] == [None] * 3


def test_a_checkout_has_its_submodules(project, tmp_path):
    library = Project(tmp_path / "library")
    library.commit("Start", {"library.c": "int x;"})
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "../library", "vendor")
    commit = project.commit("Vendor it", tag="v1")
    folder = project.fetched().check_out(commit, tmp_path / "checkout")
    assert (folder / "vendor/library.c").read_text() == "int x;"


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("alpha --repo=--upload-pack=false", "no repository at"),
        ("alpha --repo .", "git cannot read"),
        ("alpha --repo ../project", "no tags"),
        ("python --repo ../project", "cannot build the interpreter"),
        ("alpha --build-with cython", "Add --repo"),
    ],
)
def test_bad_input_is_refused_before_anything_is_measured(user, project, words, advice):
    project.commit("Start")
    user.write("job.py", "def step():\n    pass\n")
    assert advice in user.refusal("bisect", *words.split(), "job.py")


def test_diff_tells_apart_two_commits_that_carry_one_version(user, tmp_path):
    project = Project(tmp_path / "pure")
    for name, code in (("good", CLEAN), ("bad", leaking())):
        commit = project.commit(name, {"pyproject.toml": PYPROJECT, "backend.py": PURE_BACKEND, "pure.py": code})
        user.write(f"{name}.txt", f"pure @ git+{project.folder.as_uri()}@{commit}\n")
    user.write("job.py", calling("pure"))
    found = user.json("diff", "job.py", "--good", "good.txt", "--bad", "bad.txt")
    assert [culprit["package"] for culprit in found["culprits"]] == ["pure"]
