"""`bisect --repo`, on a repository with a C extension that the tests create."""

import shutil
import sys

import pytest

from support.git import Project
from support.packages import CLEAN, PYPROJECT, leaking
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


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.early
@pytest.mark.skipif(not shutil.which("cc") or sys.platform != "linux", reason="needs a C compiler for Linux")
@pytest.mark.heavy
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
