"""`run`, `diff` and `screen` on whole suites of tests."""

import io
import json
import subprocess
import sys
import zipfile

import pytest

from leakbisect._envs.files.test_tools import Declarations
from support.git import Project
from support.installing import publish_installed
from support.packages import backend, source_archive, wheel

MIXED = """
    import ctypes, functools, itertools, os, socket, threading, tracemalloc, unittest
    import pytest

    kept, calls = [], itertools.count()

    @functools.lru_cache(100)
    def cached(number):
        return bytes(1000)

    def test_clean(tmp_path, caplog):
        (tmp_path / "file").write_text("text")

    def test_crashes():
        ctypes.string_at(0)

    def test_hangs():
        threading.Event().wait()

    @pytest.mark.parametrize("size", [0, 20_000], ids=["a::b [c]", "large"])
    def test_keeps(size):
        kept.extend([os.urandom(size)] * bool(size))

    def test_fills_a_cache():
        cached(next(calls))

    def test_fails():
        assert not "this"

    def test_passes_once(once=[1]):
        once.pop()

    def test_resolves():
        with pytest.raises(OSError):
            socket.getaddrinfo("leakbisect.invalid", 80)

    def test_traces():
        tracemalloc.start()
        tracemalloc.stop()

    class Last(unittest.TestCase):
        def test_after_all_that(self):
            self.assertTrue(socket.getaddrinfo("localhost", 80))
"""

LIBRARY = '''
"""
>>> len(parse(3))
30000
"""
import os
kept = []

def parse(count):
    data = os.urandom(10_000 * count)
    kept.extend([data] * {leaks})
    return data

def render():
    return "clean"
'''
ITS_TESTS = """
import os, pytest, tiny

own = []

@pytest.mark.parametrize("count", [1, 2])
def test_parse(count):
    assert tiny.parse(count)

def test_parse_again():
    assert tiny.parse(1)

def test_render():
    assert tiny.render()

def test_own_leak():
    own.append(os.urandom(30_000))
"""
PARSING = {f"tests/test_tiny.py::test_{name}" for name in ("parse[1]", "parse[2]", "parse_again")}
# Each leak is large, so that a probe ends at this cap and not by the clock.
CAP = ("--max-memory", "96M")


@pytest.fixture
def equipped(user, real_programs):
    user.environ["VIRTUAL_ENV"] = str(real_programs)
    return user


@pytest.fixture
def tiny(index):
    """Its source has the tests, and a copy of the module that would fail them."""
    publish_installed(index, "pytest")
    for minor, leaks in enumerate([0, 1, 1, 0]):
        index.publish("tiny", f"1.{minor}", LIBRARY.format(leaks=leaks), day=f"2024-0{minor + 1}-01")
    return {"tiny.py": "raise ImportError('not built')", "tests/test_tiny.py": ITS_TESTS, "conftest.py": ""}


def test_each_test_gets_a_verdict_or_its_reason_and_none_stops_the_rest(equipped):
    equipped.write("tests/test_mixed.py", MIXED)
    equipped.write("tests/test_broken.py", "import absent\n")
    equipped.write("pytest.ini", "[pytest]\naddopts = -x\n")
    runs = equipped.json("run", "tests/", "--timeout", "8", *CAP, status=1)["runs"]
    found = {run["env"].removeprefix("tests/test_mixed.py::"): run for run in runs}
    reasons = {name: run["reason"] for name, run in found.items() if run["verdict"] == "untestable"}
    assert {name: run["verdict"] for name, run in found.items() if name not in reasons} == {
        "test_clean": "flat",
        "test_keeps[a::b [c]]": "flat",
        "test_keeps[large]": "leak",
        "test_fills_a_cache": "flat",
        "Last::test_after_all_that": "flat",
    }
    assert found["test_keeps[large]"]["rate"] == pytest.approx(20_050, rel=0.01)
    expected = {
        "test_crashes": "Segmentation fault",
        "test_hangs": "took over 8 s",
        "test_fails": "AssertionError",
        "test_passes_once": "passed 1 time, and then failed: IndexError",
        "test_resolves": "needs the network",
        "test_traces": "tracemalloc, which itself leaks",
        "tests/test_broken.py": "No module named 'absent'",
    }
    assert reasons.keys() == expected.keys()
    assert not [name for name, words in expected.items() if words not in reasons[name]]


def test_shards_divide_a_suite_and_a_second_command_measures_nothing(equipped):
    equipped.write("test_many.py", "".join(f"def test_{number}():\n    pass\n" for number in range(12)))
    shards = [equipped.json("run", "test_many.py", "--shard", shard)["runs"] for shard in ("1/2", "2/2", "2/2")]
    names = [[run["env"] for run in runs] for runs in shards]
    assert all(names) and sorted(names[0] + names[1]) == sorted(f"test_many.py::test_{n}" for n in range(12))
    assert [{run["reused"] for run in runs} for runs in shards] == [{False}, {False}, {True}]
    assert "many tests. Name one as FILE::NAME" in equipped.refusal("explain", "test_many.py")
    assert equipped.measure("test_many.py", "--", "--nope", status=125)["reason"].endswith("arguments: --nope")
    assert "finds no test" in equipped.refusal("run", "test_many.py", "--", "-k", "absent")


@pytest.mark.heavy
def test_diagnose_goes_on_with_the_test_that_leaks_and_run_suggests_a_command_that_works(equipped):
    equipped.write("tests/test_a.py", "kept = []\ndef test_a(): pass\ndef test_b(): kept.append(bytearray(30_000))\n")
    printed = equipped.run("run", "tests", *CAP, status=1).stdout
    assert "with: leakbisect explain tests/test_a.py::test_b --max-memory 96M\n" in printed
    assert "kept by test_a.kept" in equipped.json("diagnose", "tests", *CAP, status=1)["summary"]
    assert equipped.json("diagnose", "tests", "--", "-k", "not test_b")["runs"][0]["verdict"] == "flat"


def test_a_script_that_is_only_named_like_a_test_is_still_a_script(equipped):
    equipped.write("test_leak.py", "def test_it():\n    raise ValueError('called')\n\ntest_it()\n")
    assert equipped.measure("test_leak.py", status=125)["reason"] == "ValueError: called"
    assert "--shard" in equipped.refusal("run", "test_leak.py", "--shard", "1/2")


def test_the_plugin_repeats_a_doctest_too(tmp_path):
    (tmp_path / "module.py").write_text('"""\n>>> kept.append(bytearray(300_000))\n"""\nkept = []\n')
    words = [sys.executable, "-m", "pytest", "--doctest-modules", "--leaks", "-p", "no:cacheprovider"]
    assert "1 test: 1 leaking." in subprocess.run(words, cwd=tmp_path, capture_output=True, text=True).stdout


def test_a_doctest_in_a_text_file_is_a_test_like_any_other(equipped):
    equipped.write("guide.rst", ">>> import sys\n>>> sys.path_importer_cache[object()] = bytearray(300_000)\n")
    assert equipped.measure("guide.rst::guide.rst", *CAP, status=1)["verdict"] == "leak"


def test_diff_names_the_tests_that_leak_only_in_the_release_though_its_source_lies_beside_them(user, tiny):
    for name, text in tiny.items():
        user.write(name, text)
    user.write("tests/test_new.py", "import tiny\ndef test_feature():\n    tiny.parse(1)\n    assert tiny.kept\n")
    found = user.json("diff", "tests", "--good", "tiny==1.0", "--bad", "tiny==1.1", "--no-bisect", *CAP, status=1)
    assert [test["id"] for test in found["uncompared"]] == ["tests/test_new.py::test_feature"]
    assert {test["id"] for test in found["tests"]} == PARSING
    assert {(test["good"]["verdict"], test["bad"]["verdict"]) for test in found["tests"]} == {("flat", "leak")}
    assert found["notes"][0] == "These leak alike on both sides: tests/test_tiny.py::test_own_leak."
    assert found["culprits"] == [{"package": "tiny", "good": "1.0", "bad": "1.1"}]


@pytest.mark.heavy
def test_a_side_may_be_a_wheel_or_the_work_tree(user, tiny):
    name, content = wheel("tiny", "1.0", LIBRARY.format(leaks=0))
    (user.folder / name).write_bytes(content)
    for path, text in (tiny | backend(*wheel("tiny", "2.0", LIBRARY.format(leaks=1)))).items():
        user.write(path, text)
    only = ("--", "-k", "again or render")
    found = user.json("diff", "tests", "--good", name, "--bad", ".", "--no-bisect", *CAP, *only, status=1)
    assert [test["id"] for test in found["tests"]] == ["tests/test_tiny.py::test_parse_again"]
    fixed = user.json("diff", "tests", "--good", ".", "--bad", "tiny==1.3", *CAP, *only)
    assert (fixed["answer"], fixed["tests"]) == ("no leak", [])


@pytest.mark.heavy
def test_screen_groups_the_tests_of_one_leak_bisects_it_and_blames_no_release_for_a_tests_own(user, index, tiny):
    readme = ">>> import tiny\n>>> len(tiny.parse(1))\n10000\n"
    index.add_file("tiny", *source_archive("tiny", "1.2", tiny | {"README.rst": readme}), day="2024-03-01")
    found = user.json("screen", "tiny<1.3", *CAP, status=1)
    assert (found["package"], found["version"], found["tested"], found["skipped"]) == ("tiny", "1.2", 6, 0)
    assert [(set(leak["tests"]), leak["own"]) for leak in found["leaks"]] == [
        ({*PARSING, "README.rst::README.rst"}, False),
        ({"tests/test_tiny.py::test_own_leak"}, True),
    ]
    [[window]] = (bisection["windows"] for bisection in found["bisections"])
    assert [window[edge] for edge in ("last_clean", "first_bad", "first_fixed", "confirmed")] == [
        "1.0",
        "1.1",
        "1.3",
        True,
    ]
    [report] = user.results.glob("reports/*/tiny.md")
    assert "What accumulates" in report.read_text()


def test_screen_runs_tests_from_inside_the_package_and_installs_only_what_is_declared(user, index):
    publish_installed(index, "pytest")
    for name in ("helper", "stranger"):
        index.publish(name, "1.0", day="2020-01-01")
    installed = '"""\n>>> answer\n42\n"""\nanswer = 42\n'
    name, content = wheel("tiny", "1.0", installed, module="tiny/__init__")
    with zipfile.ZipFile(packed := io.BytesIO(content), "a") as archive:
        archive.writestr("tiny/conftest.py", "# without the fixture")
    index.add_file("tiny", name, packed.getvalue(), day="2024-01-01")
    source = {
        "tiny/__init__.py": installed.replace("= 42", "= None"),
        "tiny/conftest.py": "import pytest\n@pytest.fixture\ndef shared():\n    return 42\n",
        "tiny/tests/__init__.py": "",
        "tiny/tests/test_a.py": "import helper\nfrom .. import answer\ndef test(shared): assert answer == shared\n",
        "tiny/tests/test_b.py": "import stranger\n",
        "requirements-dev.txt": "helper==0.1\n",
        "../../outside.txt": "",
    }
    index.add_file("tiny", *source_archive("tiny", "1.0", source), day="2024-01-01")
    found = user.json("screen", "tiny")
    assert (found["tested"], found["leaks"]) == (2, [])
    assert found["skips"] == [
        {"id": "tiny/tests/test_b.py", "reason": "ModuleNotFoundError: No module named 'stranger'"}
    ]
    assert not [*user.cache.rglob("outside.txt")]
    assert user.json("screen", "tiny", "--since", "2024-01-02")["tested"] == 0


def test_screen_takes_the_tests_from_the_releases_tag_where_there_is_no_source_archive(user, tiny, tmp_path):
    assert "no source archive" in user.refusal("screen", "tiny")
    assert "newest is 1.3" in user.refusal("screen", "tiny>2")
    project = Project(tmp_path / "repository")
    project.commit("Release", tiny, tag="v1.3")
    project.commit("Break the tests", {"tests/test_tiny.py": "import absent"})
    done = user.run("screen", "tiny", "--repo", str(project.folder), "--json", "--", "-k", "not own")
    assert (json.loads(done.stdout)["tested"], "tiny 1.3: no leak in 4 tests." in done.stderr) == (4, True)


def test_what_a_project_declares_is_read_from_any_of_its_files_and_a_damaged_one_costs_only_itself(tmp_path):
    files = {
        "PKG-INFO": "Name: tiny\nRequires-Dist: base>=1\nRequires-Dist: pytest-mock; extra == 'testing'\n",
        "pyproject.toml": '[dependency-groups]\ntest = ["pytest-asyncio"]\nlint = ["pytest-ruff"]',
        "tiny.egg-info/requires.txt": "older\n\n[test:python_version>'3']\npytest-cov\n",
        "tox.ini": "[testenv]\ndeps =\n    -r other.txt\n    PyZMQ>=20\n",
        "requirements-test.txt": "\0\0",
    }
    (tmp_path / "tiny.egg-info").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    declared = Declarations(tmp_path)
    assert declared.dependencies == {"base", "older"}
    assert declared.plugins == ["pytest-asyncio", "pytest-cov", "pytest-mock"]
    assert [*map(declared.providing, ("zmq.asyncio", "PIL", "stranger"))] == ["pyzmq", "pillow", None]
