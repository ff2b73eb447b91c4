"""--max-rate and --limit on the command line."""

import csv

import pytest

from support.scripted import bisect_releases, edges, leaking
from support.workloads import counted


def test_one_measurement_serves_every_rate_and_limit(user):
    user.write("job.py", counted("kept = []\ndef step():\n    kept.append(bytearray(2000))\n    pace()"))
    over = user.measure("job.py", "--max-rate", "1KiB", status=1)
    assert (over["verdict"], over["tolerated"], over["max_rate"]) == ("leak", False, 1024)
    assert over["limit_origin"] in ("machine", "container")

    within = user.measure("job.py", "--max-rate", "4 KiB/step", "--limit", "200M")
    assert (within["verdict"], within["tolerated"], within["reused"]) == ("leak", True, True)
    assert (within["limit"], within["limit_origin"]) == (200 << 20, "given")
    shorter = (within["limit"] - within["peak"]) / (over["limit"] - over["peak"])
    assert within["seconds_to_limit"] / over["seconds_to_limit"] == pytest.approx(shorter, rel=0.1)

    user.run("report")
    assert "(tolerated)" in (user.results / "README.md").read_text()
    assert "to the limit of 200 MiB in" in (user.results / "cases/job.py.md").read_text()
    [row] = csv.DictReader((user.results / "results.csv").read_text().splitlines())
    assert (row["verdict"], row["tolerated_up_to"]) == ("leak", "4096")

    plain = user.run("run", "job.py", status=1)
    assert "Reused a stored run" in plain.stdout
    assert "tolerated" not in plain.stdout
    assert "At this rate it grows from" in plain.stdout


def test_a_rate_in_the_wrong_unit_is_refused_before_anything_runs(user):
    user.write("job.py", "def step():\n    pass\n")
    assert "measured per step" in user.refusal("run", "job.py", "--max-rate", "2 KiB/s")
    assert not (user.cache / "evidence").exists()
    assert "write it with a unit" in user.refusal("run", "job.py", "--limit", "16")


def test_a_search_refuses_a_rate_and_sees_past_a_small_leak_by_itself(user):
    assert "a search takes no --max-rate" in user.refusal("bisect", "tiny", "job.py", "--max-rate", "64")
    assert "a search takes no --max-rate" in user.refusal("diff", "job.py", "--max-rate=64")
    found, _ = bisect_releases([leaking(60)] * 3 + [leaking(200)] * 2)
    assert list(map(edges, found.windows)) == [["1.2", "1.3", "1.4", None]]
