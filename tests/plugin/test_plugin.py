"""`no_leak` and `--leaks`, in real runs of pytest. Each run holds many tests, since pytest is slow to start."""

import re
import subprocess
import sys
import xml.etree.ElementTree as ElementTree

import pytest

from support import programs

MARKED = """
    import logging, os, warnings
    import pytest

    kept = []

    class Client:
        def __init__(self):
            self.history = []

        async def predict(self, size):
            self.history.append(bytes(size))

    @pytest.fixture
    def client():
        return Client()

    @pytest.mark.no_leak(max_rate="1 KiB", budget=1)
    @pytest.mark.asyncio
    @pytest.mark.parametrize("size", [500, 20_000])
    async def test_predict(client, size):
        await client.predict(size)

    @pytest.mark.no_leak
    @pytest.mark.timeout(30)
    def test_talks(capsys, caplog, monkeypatch, mocker, request, subtests, recwarn, record_property):
        mocker.patch("os.getlogin", str)
        request.addfinalizer(lambda: None)
        record_property("answer", 42)
        with subtests.test(number=1):
            pass
        logging.warning("logged")
        warnings.warn("warned")
        monkeypatch.delattr(os, "getcwdb")
        print("hello")
        assert [str(warning.message) for warning in recwarn].count("warned") == 1
        assert (len(caplog.records), capsys.readouterr().out) == (1, "hello\\n")

    @pytest.mark.no_leak
    def test_makes_a_folder(tmp_path):
        (tmp_path / "once").mkdir()

    @pytest.mark.no_leak(max_rat="1 B")
    def test_misspelt():
        pass

    def test_unmarked():
        kept.append(bytes(1000))
        assert len(kept) == 1 and "_LEAKBISECT_SOCKET" not in os.environ
"""
UNMARKED = """
    import os, time, unittest, warnings
    import pytest

    kept = []

    def test_prints():
        print("once " * 100)
        warnings.warn("warned")

    def test_opens():
        kept.append(os.open(os.devnull, os.O_RDONLY))

    @pytest.mark.no_leak(budget=0.2)
    def test_slow():
        time.sleep(0.1)

    def test_broken():
        assert 1 == 2

    class Counting(unittest.TestCase):
        calls = 0

        def test_thrice(self):
            Counting.calls += 1
            self.assertLess(self.calls, 4)
"""
WORKERS = """
    import multiprocessing
    import pytest

    kept = []

    def serve(pipe):
        while pipe.recv():
            kept.append(bytes(20_000))
            pipe.send(None)

    @pytest.fixture(params=["fork", "spawn"])
    def worker(request):
        context = multiprocessing.get_context(request.param)
        ours, theirs = context.Pipe()
        process = context.Process(target=serve, args=(theirs,), name="worker")
        process.start()
        yield ours
        ours.send(False)
        process.join()
        assert process.exitcode == 0

    @pytest.mark.no_leak(budget=2)
    def test_asks(worker):
        worker.send(True)
        worker.recv()
"""


class Ran:
    def __init__(self, user, text, *words, plugins=(), status=1):
        user.write("test_it.py", text)
        user.command = [sys.executable, "-m", "pytest", "--junitxml=junit.xml", "--strict-markers"]
        user.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        self.output = user.run(*(f"-p{name}" for name in ("leakbisect", *plugins)), *words, status=status).stdout
        self.cases = {case.get("name"): case for case in ElementTree.parse(user.folder / "junit.xml").iter("testcase")}

    def outcome(self, name):
        """`passed`, `failure`, `error` or `skipped`, and what JUnit's report says of it."""
        told = [child for child in self.cases[name] if child.tag in ("failure", "error", "skipped")]
        return (told[0].tag, f"{told[0].get('message')}\n{told[0].text}") if told else ("passed", "")


@pytest.mark.early
def test_a_marked_test_is_repeated_with_its_fixtures_set_up_once(user, shared_cache):
    [site] = programs.installed_in(shared_cache.with_name("real-programs")).glob("lib/*/site-packages")
    user.environ["PYTHONPATH"] = str(site)
    ran = Ran(user, MARKED, plugins=("asyncio", "pytest_mock", "timeout"))

    outcome, text = ran.outcome("test_predict[20000]")
    assert outcome == "failure"
    assert re.search(r"leaks (19|20)\.\d KiB per call in main, over its max_rate of 1 KiB\.\n +▁.*█ ", text)
    assert "kept by Client.history. It is added to at test_it.py:11" in text
    assert "client.history (from a fixture" in text
    assert ran.outcome("test_predict[500]")[0] == "passed"
    assert re.search(r"test_predict\[500\]: grows by 5\d\d B per call in main, which is tolerated", ran.output)

    assert ran.outcome("test_talks")[0] == ran.outcome("test_unmarked")[0] == "passed"
    assert len(list(ran.cases["test_talks"].iter("property"))) == 1
    outcome, text = ran.outcome("test_makes_a_folder")
    assert (outcome, "FileExistsError" in text, "passed once, and cannot be repeated" in text) == (
        "failure",
        True,
        True,
    )
    assert "takes only the keywords max_rate, budget, horizon" in ran.outcome("test_misspelt")[1]
    assert "4 tests: 1 leaking, 1 not checked, 1 tolerated, 1 without a leak." in ran.output


def test_leaks_checks_every_test_and_says_which_it_could_not_under_xdist_too(user):
    ran = Ran(user, UNMARKED, "--leaks", "--leaks-max-rate=1MiB", "-n1", "-rP", plugins=["xdist"])

    assert ran.outcome("test_prints")[0] == "passed"
    assert ran.output.count("once ") == 100
    outcome, text = ran.outcome("test_opens")
    assert (outcome, "leaks 1 descriptor per call" in text, "open on /dev/null" in text) == ("failure", True, True)
    outcome, text = ran.outcome("test_slow")
    assert (outcome, "could not tell" in text, "budget=10" in text) == ("skipped", True, True)
    outcome, text = ran.outcome("test_thrice")
    assert (outcome, "passed 3 times, and then raised AssertionError: 4 not less than 4" in text) == ("skipped", True)
    assert "assert 1 == 2" in ran.outcome("test_broken")[1]
    assert "4 tests: 1 leaking, 1 could not tell, 1 not checked, 1 without a leak." in ran.output


@pytest.mark.parametrize("method", ["spawn", pytest.param("fork", marks=pytest.mark.heavy)])
def test_a_fixtures_child_is_measured_and_traced_and_left_unharmed(user, method):
    ran = Ran(user, WORKERS, "-k", method)
    outcome, text = ran.outcome(f"test_asks[{method}]")
    assert outcome == "failure"
    assert re.search(r"leaks (19|20)\.\d KiB per call in child \d \(worker\)", text)
    assert "kept by test_it.kept" in text
    assert " error" not in ran.output.splitlines()[-1]


def test_unused_it_loads_itself_alone_and_a_bad_flag_is_refused(user):
    user.write("test_it.py", "import sys\ndef test_it():\n    print(*sorted(n for n in sys.modules if 'leakb' in n))")
    command = [sys.executable, "-m", "pytest", "-qs"]
    printed = subprocess.check_output(command, cwd=user.folder, text=True).splitlines()[0]
    assert set(printed.split()) <= {"leakbisect", "leakbisect._errors", "leakbisect._plugin"}
    user.command = [*command, "-pleakbisect", "--leaks"]
    user.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    assert "--leaks-max-rate is a size per call" in user.run("--leaks-max-rate=1KiB/s", status=4).stderr


NEIGHBOURS = """
    import logging, os, queue, socket, unittest, warnings
    import leakbisect, pytest

    class Settings:
        mode = "real"

    @pytest.fixture(scope="session")
    def import_path():
        os.environ["PYTHONPATH"] = os.pathsep.join(["mine", os.environ.get("PYTHONPATH", "")])

    @pytest.fixture
    def set_mode(monkeypatch, caplog, tmp_path):
        monkeypatch.setattr(Settings, "mode", "fixture")
        monkeypatch.chdir(tmp_path)
        yield lambda mode: monkeypatch.setattr(Settings, "mode", mode)
        assert [record.message for record in caplog.get_records("call")] == ["logged"]

    @pytest.mark.no_leak
    def test_shares(set_mode, monkeypatch, request, tmp_path, import_path):
        assert (Settings.mode, os.getcwd()) == ("fixture", str(tmp_path))
        monkeypatch.setattr(Settings, "mode", "test")
        monkeypatch.chdir("/")
        set_mode("helper")
        request.node.addfinalizer(lambda: None)
        logging.warning("logged")

    def test_afterwards():
        assert (Settings.mode, os.path.basename(os.getcwd())) == ("real", "work")
        assert os.environ["PYTHONPATH"].startswith("mine") and "inside" not in os.environ["PYTHONPATH"]

    @pytest.mark.no_leak
    def test_asserts(capsys, monkeypatch):
        monkeypatch.setattr(socket, "socket", None)
        found = leakbisect.assert_no_leak(lambda: (logging.warning("logged"), warnings.warn("warned"), print("hello")))
        assert found.result == "no leak"

    @pytest.fixture
    def one_job():
        (jobs := queue.Queue()).put(1)
        return jobs

    @pytest.mark.no_leak
    def test_blocks(one_job):
        one_job.get()

    @pytest.mark.no_leak
    class Torn(unittest.TestCase):
        held = []

        def setUp(self):
            self.held.append(bytes(1000))

        def tearDown(self):
            self.held.pop()

        def test_down(self):
            pass
"""


def test_a_check_leaves_fixtures_and_later_tests_as_they_would_be(user):
    ran = Ran(user, NEIGHBOURS, "-k", "not blocks and not down", status=0)
    assert [ran.outcome(name)[0] for name in ran.cases] == ["passed"] * 3
    assert "test_asserts: not repeated as a whole" in ran.output


@pytest.mark.heavy
def test_a_later_call_that_blocks_is_interrupted_and_pdb_does_not_put_off_tear_down(user):
    ran = Ran(user, NEIGHBOURS, "-k", "blocks or down", "--pdb", status=0)
    outcome, text = ran.outcome("test_blocks")
    assert (outcome, "could not tell" in text, "took over 15 s" in text) == ("skipped", True, True)
    assert ran.outcome("test_down")[0] == "passed"
