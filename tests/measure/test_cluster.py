"""`--ray` on a real cluster. Its nodes, the command and the index are in a loopback-only network namespace."""

import contextlib
import json
import platform

import pytest

from support import packages
from support.cluster import ADDRESS, CLIENT_ADDRESS, Cluster
from support.enclosure import Enclosure
from support.index import LocalIndex
from support.installing import publish_installed
from support.machine import needs_namespaces, scratch_folder, wait_until
from support.user import COMMAND, User, reused_every_run
from support.workloads import counted

pytestmark = [needs_namespaces, pytest.mark.xdist_group("cluster"), pytest.mark.early]
RAY = ("--ray", ADDRESS)
SCRIPT = """
    import no_sign_of_ray
    import tiny

    assert open("data/input.txt").read() == "carried"

    def step():
        tiny.work()
        pace()
"""
NO_SIGN_OF_RAY = """
    import importlib.util, os, time

    assert not [name for name in os.environ if "RAY" in name]
    assert not importlib.util.find_spec("ray")
    assert len([name for name in os.listdir("/proc") if name.isdigit()]) == 2  # the namespace's first process, and this
    time.sleep(float(os.environ.get("PAUSE", 0)))
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with scratch_folder() as scratch, contextlib.closing(Enclosure()) as enclosure:
        yield Cluster(enclosure, scratch, hidden=tmp_path_factory.mktemp("caller"))


@pytest.fixture(scope="module")
def head(cluster):
    node = cluster.head()
    yield node.ready()
    node.kill()


@pytest.fixture
def add_worker(cluster, head):
    with contextlib.ExitStack() as stack:

        def add_worker(prefix=()):
            node = cluster.worker(prefix)
            stack.callback(node.kill)
            return node.ready()

        yield add_worker


@pytest.fixture
def index(cluster):
    server = LocalIndex(cluster.enclosure.listener())
    yield server
    server.stop()


@pytest.fixture
def user(cluster, index, request):
    folder = cluster.hidden / request.function.__name__
    folder.mkdir()
    user = User(folder, index.url)
    user.command = [*cluster.enclosure.entrance(user.folder), *COMMAND]
    user.environ |= {**cluster.variables, "TMPDIR": str(cluster.scratch)}
    # Ray takes much of the machine, and samples are taken by the clock.
    user.write("job.py", counted(SCRIPT, seconds=2))
    user.write("no_sign_of_ray.py", NO_SIGN_OF_RAY)
    user.write("data/input.txt", "carried")
    index.publish_history("tiny", "1.0 1.1 1.2 1.2.1 1.2.2 1.3 1.4", leaks=("1.2", "1.2.1"))
    return user


def windows(bisection):
    names = ("last_clean", "first_bad", "last_bad", "first_fixed", "confirmed")
    return [[window[name] for name in names] for window in bisection["windows"]]


@pytest.mark.heavy
def test_losing_a_node_midway_gives_the_windows_of_the_local_pool(user, head, add_worker):
    doomed = add_worker()
    # With --all no scan is dropped for having stopped to matter, so the one that is lost must be made again.
    sweep = ("bisect", "tiny", "job.py", *RAY, "--all", "--setenv", "PAUSE=0.5")
    command = user.start(*sweep, "--json")
    wait_until(lambda: doomed.probes() or command.poll() is not None)
    ending = doomed.errands()
    wait_until(lambda: doomed.errands() - ending or command.poll() is not None)
    doomed.kill()
    output, progress = command.communicate(timeout=600)
    assert command.returncode == 0, progress
    assert "was lost" in progress or "is gone" in progress
    [remote] = json.loads(output)["bisections"]
    assert "untestable" not in {probe["verdict"] for probe in remote["probes"]}
    assert not (user.cache / "environments").exists()

    [stored] = user.results.glob("evidence/*/bisect-tiny.json")
    for edge in json.loads(stored.read_text())["windows"][0]["edges"]:
        assert {check["key"] for check in edge["checks"]} <= head.probes()

    assert reused_every_run(user.run(*sweep))
    # Without a cluster, Ray's settings would be taken for the program's own.
    user.environ = {name: value for name, value in user.environ.items() if not name.startswith("RAY_")}
    assert windows(remote) == windows(user.bisect("tiny", "job.py")) == [["1.1", "1.2", "1.2.1", "1.2.2", True]]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="linux32 changes the architecture's name")
@pytest.mark.heavy
def test_a_node_of_another_platform_is_named_and_left_out(user, index, add_worker):
    stranger = add_worker(prefix=["linux32"])
    index.publish("other", "1.0", packages.CLEAN)
    index.publish("other", "2.0", packages.CLEAN)
    user.write("good.txt", "tiny==1.2.2\nother==1.0\n")
    user.write("bad.txt", "tiny==1.2.1\nother==2.0\n")
    done = user.run("diff", "job.py", "--good", "good.txt", "--bad", "bad.txt", *RAY, "--json")
    assert "Left out node" in done.stderr and "i686" in done.stderr
    assert not stranger.probes()
    assert [culprit["package"] for culprit in json.loads(done.stdout)["culprits"]] == ["tiny"]


@pytest.mark.heavy
def test_a_caller_outside_the_cluster_uses_the_client_address(user, head):
    run = user.measure("job.py", "--with", "tiny==1.2", "--ray", CLIENT_ADDRESS, status=1)
    assert run["rate"] == pytest.approx(2050, rel=0.05)


@pytest.mark.heavy
def test_a_suite_travels_with_its_data_and_is_swept_on_a_node(user, index, head):
    publish_installed(index, "pytest")
    user.write("tests/test_a.py", "import tiny\n\ndef test_work():\n    tiny.work()\n")
    user.write("tests/test_b.py", "def test_read():\n    open('data/input.txt').close()\n")
    runs = user.json("run", "tests", "--with", "tiny==1.2", *RAY, status=1)["runs"]
    assert [run["verdict"] for run in runs] == ["leak", "flat"]
    assert not (user.cache / "environments").exists()


def test_a_job_that_needs_shared_files_or_too_much_memory_is_refused(user, head):
    assert "no shared files" in user.refusal("bisect", "tiny", "job.py", *RAY, "--in-place")
    assert "Lower --max-memory" in user.refusal("bisect", "tiny", "job.py", *RAY, "--max-memory", "9GiB")


def test_a_wrong_address_fails_at_once(user):
    assert "HOST:PORT" in user.refusal("run", "job.py", "--ray", "nonsense")
    assert "no Ray cluster answers" in user.run("run", "job.py", "--ray", "127.0.0.1:9", status=125).stderr


def test_a_missing_token_is_named(user, head):
    del user.environ["RAY_AUTH_TOKEN"]
    complaint = user.run("run", "job.py", *RAY, status=125).stderr
    assert "cannot join the Ray cluster" in complaint and "token" in complaint
