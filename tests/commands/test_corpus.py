"""`run` and `corpus` on cases: expectations, shards, resuming, and the releases after a case's range."""

import signal

import pytest

from leakbisect._commands.corpus import _targets
from leakbisect._commands.options import CorpusOptions
from leakbisect._corpus.cases import load_corpus
from support import packages
from support.user import ROOT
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


def use_corpus(user, corpus, **scripts):
    for name, text in scripts.items():
        user.write(f"cases/{name}.py", text)
    user.environ["LEAKBISECT_CORPUS"] = str(user.write("envs.yaml", corpus))


def test_cases_meet_or_fail_their_expectations_and_keep_each_others_rows(user, index):
    index.publish_history("tiny", "1.0 1.1", leaks=["1.1"])
    use_corpus(user, CORPUS % "leak", first=calling("tiny"))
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


def test_a_new_case_does_not_invalidate_the_probes_of_one_that_lists_their_folder(user):
    script = counted("from importlib import metadata\nmetadata.entry_points()\ndef step():\n    pace()")
    use_corpus(user, "cases: {first: {environments: {a: {expect: flat}}}}", first=script)
    user.measure("first")
    user.write("cases/second.py", "")
    assert user.measure("first")["reused"]


def test_a_case_can_compile_a_release_whose_wheels_are_for_other_systems(user, index):
    index.publish("tiny", "1.0", tag="cp27-cp27m-win32")
    index.add_file("tiny", *packages.source_archive("tiny", "1.0", packages.backend(*packages.wheel("tiny", "1.0"))))
    corpus = "cases: {first: {from_source: %s, bisect: {package: tiny, expect: []}}}"
    use_corpus(user, corpus % "false", first=calling("tiny"))
    assert "--build-from-source" in user.refusal("bisect", "tiny")
    user.write("envs.yaml", corpus % "true")
    assert user.bisect("tiny")["as_expected"]


@pytest.mark.parametrize("count", [1, 3, 8, 500])
def test_the_shards_hold_every_case_once_and_as_many_slow_ones(count, monkeypatch):
    corpus = load_corpus(ROOT / "envs.yaml")
    monkeypatch.setattr("leakbisect._commands.corpus.load_corpus", lambda: corpus)
    shards = [_targets(CorpusOptions(shard=(number + 1, count))) for number in range(count)]
    assert sorted(target.name for shard in shards for target in shard) == sorted(corpus.cases)
    for sizes in (list(map(len, shards)), [sum(target.case.slow for target in shard) for shard in shards]):
        assert max(sizes) - min(sizes) <= 1


def test_an_interrupted_run_goes_on_from_the_case_that_it_had_not_finished(user):
    first = counted("def step():\n    pace()")
    entries = "".join(f"  {name}: {{environments: {{only: {{expect: flat}}}}}}\n" for name in ("first", "second"))
    use_corpus(user, "cases:\n" + entries, first=first, second="import time\ndef step():\n    time.sleep(600)")
    with user.start("corpus", "--fresh") as run:
        next(line for line in run.stderr if "second [only]: running" in line)
        run.send_signal(signal.SIGKILL)
    user.write("cases/second.py", first)
    assert list(user.cache.glob("unfinished/*"))

    resumed = user.run("corpus", "--jobs", "1", "--fresh")
    assert "Resuming: 1 of 2 cases" in resumed.stderr
    assert "first [only]" not in resumed.stderr
    assert "2 of 2 cases as expected" in resumed.stdout
    assert (user.results / "results.csv").read_text().count("\n") == 3
    assert not list(user.cache.glob("unfinished/*"))  # so the next command has nothing to resume


NEWER = """
    cases:
      back: {script: cases/on_back.py, bisect: {package: back, range: "<=1.1"}}
      quiet: {script: cases/on_quiet.py, bisect: {package: quiet, range: "<=1.1"}}
      mended: {script: cases/on_mended.py, bisect: {package: mended, range: "<=1.1"}}
      current: {script: cases/on_quiet.py, bisect: {package: quiet, range: "<=1.2"}}
      retired: {script: cases/on_back.py, bisect: {package: back, range: "<=1.1", newer: false}}
"""


@pytest.mark.early
def test_newer_releases_show_a_leak_that_has_come_back(user, index):
    index.publish_history("back", "1.0 1.1 1.2", leaks=["1.0", "1.2"])
    index.publish_history("quiet", "1.0 1.1 1.2", leaks=["1.0"])
    index.publish_history("mended", "1.0 1.1 1.2 1.3", leaks=["1.1", "1.2"])
    use_corpus(user, NEWER, **{f"on_{name}": calling(name) for name in ("back", "quiet", "mended")})
    found = user.json("corpus", "--newer", status=1)
    assert found["outcomes"] == {
        "back": "back in back 1.2",
        "quiet": "no change up to quiet 1.2",
        "mended": "fixed in mended 1.3",
        "current": "no newer release",
    }
    assert list(found["failures"]) == ["back"]
    back, quiet, _ = found["bisections"]
    assert [(w["last_clean"], w["first_bad"], w["confirmed"]) for w in back["windows"]] == [("1.1", "1.2", True)]
    assert [probe["version"] for probe in quiet["probes"]] == ["1.2"]
    assert sorted(path.name for path in user.results.glob("evidence/*")) == ["back-newer", "mended-newer"]


ADVICE = """
    cases:
      first: {bisect: {package: tiny, range: "<=1.2"}}
      second: {bisect: {package: tiny, range: ">=1.1"}}
"""


def test_a_new_window_sends_the_advice_of_another_case_past_its_range(user, index):
    for version in ("1.0", "1.1", "1.2", "1.3", "1.4", "1.5"):
        first, second = ({"1.1": packages.leaking()}.get(version, packages.CLEAN), packages.CLEAN)
        second = packages.leaking() if version in ("1.2", "1.3") else second
        source = f"{first}\nfirst = work\n{second}\nsecond = work\n"
        index.publish("tiny", version, source, yanked=version == "1.4")
    use_corpus(
        user, ADVICE, **{name: calling("tiny").replace("tiny.work", f"tiny.{name}") for name in ("first", "second")}
    )
    before, _ = user.json("corpus")["bisections"]
    assert before["upgrade_to"] == "1.2"
    assert "No release of tiny with the fix is known to be free of leaks." in (user.results / "README.md").read_text()

    found = user.json("corpus", "--advice")
    [after] = found["bisections"]
    assert found["outcomes"] == {"first": "as expected", "second": "nothing to measure"}
    assert (after["upgrade_to"], after["pin"], after["windows"]) == ("1.5", "!=1.1,!=1.2,!=1.3", before["windows"])
    assert [probe["version"] for probe in after["probes"]] == ["1.0", "1.1", "1.2", "1.5"]
    assert user.json("corpus", "--advice")["bisections"] == []
    assert user.bisect("tiny", "first")["upgrade_to"] == "1.5"
    assert user.bisect("tiny<=1.2", "first")["upgrade_to"] is None  # a range that the user gave is kept to


def test_the_pins_of_a_case_give_way_to_newer_releases(user, index):
    index.publish_history("base", "1.0 2.0")
    index.publish("tiny", "1.0", requires=["base<2"])
    index.publish("tiny", "2.0", packages.CLEAN, requires=["base>=2"])
    use_corpus(
        user, 'cases: {old: {requirements: base==1.0, bisect: {package: tiny, range: "<2"}}}', old=calling("tiny")
    )
    assert user.json("corpus", "--newer")["outcomes"] == {"old": "no change up to tiny 2.0"}
