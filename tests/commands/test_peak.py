"""`bisect --peak` and `diff --peak`, through the command line."""

import csv

from support.git import Project
from support.packages import backend, wheel


def needs(mebibytes):
    return f"def work():\n    return len(b'x' * ({mebibytes} << 20))\n"


def publish(index):
    for version, size in (("1.0", 20), ("1.1", 80), ("1.2", 20)):
        index.publish("tiny", version, needs(size))


def test_a_diff_of_steps_goes_on_to_the_releases_and_is_no_known_leak(user, index):
    publish(index)
    index.publish_history("other", "1.0 2.0")
    user.write("job.py", "import tiny\n\ndef step():\n    tiny.work()")
    user.write("good.txt", "tiny==1.0\nother==1.0")
    user.write("bad.txt", "tiny==1.1\nother==2.0")
    found = user.json("diff", "job.py", "--good", "good.txt", "--bad", "bad.txt", "--peak", "--horizon", "3")
    assert found["culprits"] == [{"package": "tiny", "good": "1.0", "bad": "1.1"}]
    assert (found["compared"], found["threshold"]) == ("peak", {"share": 0.2, "bytes": 8 << 20})
    assert 55 << 20 < found["bad"]["peak"] - found["good"]["peak"] < 65 << 20
    [bisection] = found["bisections"]
    [window] = bisection["windows"]
    assert (window["first_bad"], window["first_fixed"], window["confirmed"]) == ("1.1", "1.2", True)
    assert {probe["horizon"] for probe in bisection["probes"]} == {3}
    assert "leak" not in " ".join([found["summary"], *found["notes"], bisection["summary"]])
    with open(user.results / "results.csv") as table:
        assert [(row["compared"], row["first_bad"]) for row in csv.DictReader(table)] == [("peak", "1.1")]
    assert "tiny" not in user.run("audit", "bad.txt").stdout


def test_a_case_of_peaks_is_followed_to_its_commit(user, index, tmp_path):
    publish(index)
    project = Project(tmp_path / "project")
    project.commit("Start", backend(*wheel("tiny", "0", needs(20))), tag="v1.0")
    first_bad = project.commit("Copy everything", backend(*wheel("tiny", "0", needs(80))))
    project.commit("Release", tag="v1.1")
    user.write("cases/demo.py", "import tiny\n\ntiny.work()")
    entry = "{package: tiny, peak: true, range: <1.2, expect: {last_clean: 1.0, first_bad: 1.1, last_bad: 1.1}}"
    user.environ["LEAKBISECT_CORPUS"] = str(user.write("envs.yaml", f"cases:\n  demo:\n    bisect: {entry}"))
    found = user.bisect("tiny", "--repo", str(project.folder))
    assert (found["compared"], found["as_expected"], found["specifier"]) == ("peak", True, "!=1.1")
    assert found["windows"][0]["commits"][0]["commit"]["hash"] == first_bad
