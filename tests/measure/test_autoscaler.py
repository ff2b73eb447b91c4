"""`--ray` on a head without CPUs, whose real autoscaler starts workers, in a loopback-only network namespace."""

import contextlib
import json

import pytest

from support.cluster import ADDRESS, Cluster
from support.enclosure import Enclosure
from support.index import LocalIndex
from support.machine import needs_namespaces, scratch_folder, wait_until
from support.user import COMMAND, User
from support.workloads import calling

pytestmark = [needs_namespaces, pytest.mark.early]
# The workers have this machine's memory. Their type states none, so a demand for memory would bring no node.
RAY = ("--ray", ADDRESS, "--max-memory", "512MiB")


@pytest.fixture
def cluster(tmp_path):
    with scratch_folder() as scratch, contextlib.closing(Enclosure()) as enclosure:
        yield Cluster(enclosure, scratch, hidden=tmp_path)


@pytest.fixture
def index(cluster):
    server = LocalIndex(cluster.enclosure.listener())
    server.publish_history("tiny", "1.0 1.1", leaks=["1.1"])
    yield server
    server.stop()


@pytest.fixture
def head(cluster):
    node = cluster.autoscaling_head([({"CPU": 1}, 2)])
    yield node.ready()
    node.kill()


@pytest.fixture
def user(cluster, index):
    user = User(cluster.hidden, index.url)
    user.command = [*cluster.enclosure.entrance(user.folder), *COMMAND]
    user.environ |= {**cluster.variables, "TMPDIR": str(cluster.scratch)}
    user.write("job.py", calling("tiny"))
    return user


@pytest.mark.heavy
def test_nodes_come_as_they_are_needed_and_the_wait_for_one_ends(user, index, head):
    def hold_each_wheel_until_both_are_asked_for(path):
        """A node has one CPU, so that takes a second node."""
        if path.endswith(".whl"):
            wait_until(lambda: len({asked for asked in index.requests if asked.endswith(".whl")}) == 2)

    index.fault = hold_each_wheel_until_both_are_asked_for
    done = user.run("bisect", "tiny", "job.py", *RAY, "--json")
    assert "for the cluster to add a node with a CPU and 512 MiB" in done.stderr
    [bisection] = json.loads(done.stdout)["bisections"]
    assert [(window["last_clean"], window["first_bad"]) for window in bisection["windows"]] == [("1.0", "1.1")]
    assert head.nodes_started() == 2

    user.environ["LEAKBISECT_RAY_WAIT"] = "1"
    too_large = user.run("bisect", "tiny", "job.py", "--ray", ADDRESS, "--max-memory", "9000GiB", status=125)
    assert "the cluster added no node" in too_large.stderr
