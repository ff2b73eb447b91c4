"""A pin that fails beside today's dependencies is tried among those of its time."""

import json

import pytest

from support import packages
from support.faulty import stored_probe
from support.workloads import calling

MINE = "import core\ncore.old_name\n" + packages.leaking()


@pytest.fixture(autouse=True)
def published(index):
    index.publish("core", "1.0", "old_name = 1", day="2023-01-01")
    index.publish("tiny", "1.0", MINE, requires=["core"], day="2023-02-01")
    index.publish("core", "2.0", "new_name = 1", day="2024-01-01")
    index.publish("recent", "1.0", day="2025-01-01")


def test_run_says_so_in_the_terminal_the_document_and_the_evidence(user):
    user.write("job.py", calling("tiny"))
    done = user.run("run", "job.py", "--json", "--with", "tiny==1.0", "--with", "recent==1.0", status=1)
    [run] = json.loads(done.stdout)["runs"]
    assert run["packages"] == {"core": "1.0", "recent": "1.0", "tiny": "1.0"}
    stored = stored_probe(user)["notes_facts"][0]
    assert (stored["kind"], stored["facts"]["pin"]) == ("of its time", "tiny==1.0")
    for text in (" ".join(done.stderr.split()), run["notes"][0]):
        assert "packages of 2023-02-02, the time of tiny==1.0. With today's it failed: AttributeError" in text


def test_explain_does_the_same_for_a_scripts_own_pin(user):
    user.write("job.py", '# /// script\n# dependencies = ["tiny==1.0"]\n# ///\n' + calling("tiny"))
    found = user.json("explain", "job.py")
    assert "the time of tiny==1.0" in json.dumps(found)


def test_a_date_that_was_asked_for_stands_and_a_fault_of_the_scripts_is_told_as_it_is(user):
    user.write("job.py", calling("tiny"))
    user.write("pins.txt", "tiny==1.0")
    assert "old_name" in user.measure("job.py", "-r", "pins.txt", "--env", "today", status=125)["reason"]
    user.write("job.py", "raise KeyError('my own')")
    run = user.measure("job.py", "-r", "pins.txt", status=125)
    assert (run["reason"], run["packages"]["core"]) == ("KeyError: 'my own'", "2.0")
