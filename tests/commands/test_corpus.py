"""`run` and `corpus` on cases."""

from support import packages
from support.workloads import calling, counted

CORPUS = """
format: 1
cases:
  first:
    environments:
      clean: {requirements: tiny==1.0, expect: flat}
      leaking: {requirements: tiny==1.1, expect: %s}
  needy:
    script: cases/first.py
    system: {command: no-such-program, install: apt-get install no-such-program}
    environments:
      only: {expect: flat}
  second:
    script: cases/first.py
    environments:
      clean: {requirements: tiny==1.0, expect: {max_rate: 10}}
"""


def test_cases_meet_or_fail_their_expectations_and_keep_each_others_rows(user, index):
    index.publish_history("tiny", "1.0 1.1", leaks=["1.1"])
    user.write("cases/first.py", calling("tiny"))
    user.environ["LEAKBISECT_CORPUS"] = str(user.write("envs.yaml", CORPUS % "leak"))
    assert [case["name"] for case in user.json("list")["cases"]] == ["first", "needy", "second"]
    assert "2 of 2 environments as expected" in user.run("run", "first").stdout
    user.run("run", "second")
    table = (user.results / "results.csv").read_text()
    assert [line.partition(",")[0] for line in table.splitlines()] == ["case", "first", "second"]

    user.write("envs.yaml", CORPUS % "[flat, bounded]")
    assert "leaking should be flat or bounded" in user.run("run", "first", status=1).stdout
    failures = user.json("corpus", status=1)["failures"]
    assert list(failures) == ["first", "needy"]
    assert "apt-get install no-such-program" in failures["needy"]
    user.run("corpus", "needy", status=125)

    user.write("envs.yaml", (CORPUS % "leak").replace("max_rate: 10", "max_rate: 1"))
    assert user.measure("second", status=1)["verdict"] == "flat"  # but a leak of 2 B/step would not have shown


def test_a_new_case_does_not_retire_the_probes_of_one_that_lists_their_folder(user):
    user.write(
        "cases/first.py", counted("from importlib import metadata\nmetadata.entry_points()\ndef step():\n    pace()")
    )
    user.environ["LEAKBISECT_CORPUS"] = str(
        user.write("envs.yaml", "cases: {first: {environments: {a: {expect: flat}}}}")
    )
    user.measure("first")
    user.write("cases/second.py", "")
    assert user.measure("first")["reused"]


def test_a_case_can_compile_a_release_whose_wheels_are_for_other_systems(user, index):
    index.publish("tiny", "1.0", tag="cp27-cp27m-win32")
    index.add_file("tiny", *packages.source_archive("tiny", "1.0", packages.backend(*packages.wheel("tiny", "1.0"))))
    user.write("cases/first.py", calling("tiny"))
    corpus = "cases: {first: {from_source: %s, bisect: {package: tiny, expect: []}}}"
    user.environ["LEAKBISECT_CORPUS"] = str(user.write("envs.yaml", corpus % "false"))
    assert "--build-from-source" in user.refusal("bisect", "tiny")
    user.write("envs.yaml", corpus % "true")
    assert user.bisect("tiny")["as_expected"]
