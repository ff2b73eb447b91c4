"""results.csv, the index that `audit` reads, and the OSV records."""

import json
import shutil
from dataclasses import replace

import pytest

from leakbisect._corpus import known_leaks
from leakbisect._errors import InputError
from leakbisect._model.evidence import Results
from leakbisect._report.pages.publish import render
from support import evidence
from support.rendered import csv_rows


def test_the_csv_has_numbers_and_puts_incidents_first(rendered):
    patchy, small, default, bracketed, compared = csv_rows(rendered)
    wanted = {"case": "patchy", "package": "tiny", "last_clean": "1.1", "first_bad": "1.2", "fixed_in": "1.5"}
    wanted |= {"verdict": "leak", "resource": "memory", "unit": "step", "process": "child 2 (worker)"}
    wanted |= {"verified": "2026-01-02", "basis": "bisected, confirmed", "stand_in": "A toy replaces the engine."}
    assert wanted.items() <= patchy.items()
    assert float(patchy["rate"]) == pytest.approx(2048, rel=0.01)
    assert [(row["verdict"], row["environments"]) for row in (small, default)] == [
        ("bounded", "small"),
        ("inconclusive", "default"),
    ]
    assert float(default["ceiling"]) == pytest.approx(5e9, rel=0.01)
    assert (bracketed["last_clean"], bracketed["first_bad"], bracketed["basis"]) == ("1.0", "1.2", "not bisected")
    assert (compared["package"], compared["verdict"]) == ("tiny", "leak")


@pytest.fixture
def own(histories, tmp_path, monkeypatch):
    """The user's results, with no corpus beside them."""
    monkeypatch.setenv("LEAKBISECT_CORPUS", str(tmp_path))
    render(results := Results(shutil.copytree(histories, tmp_path / "own")))
    return results


def entries(results):
    loaded = known_leaks.load(results.folder)
    assert loaded.problems == []
    return {bisection.entry.case: bisection.entry for bisection in loaded.bisections}


@pytest.mark.parametrize("content", [None, b"", b'{"format": 1}', b"[]"])
def test_without_a_sound_index_the_evidence_says_the_same(own, content):
    indexed = entries(own)
    assert len(indexed) == 7
    path = own.folder / known_leaks.FILE
    path.unlink() if content is None else path.write_bytes(content)
    assert entries(own) == indexed


def test_an_index_that_lags_behind_the_users_evidence_is_not_believed(own):
    own.save(evidence.drawn_history("always", "old", "1.0:flat 1.1:flat", title="Cured"))
    own.save(evidence.drawn_history("new.py", "old", "1.0:flat 1.1:leak"))
    shutil.rmtree(own.folder / "evidence/twice")
    found = entries(own)
    assert (found["always"].windows, len(found["new.py"].windows), "twice" in found) == ((), 1, False)


def test_an_index_that_was_saved_again_or_gained_fields_is_read_and_a_newer_one_refused(own):
    shutil.rmtree(own.folder / "evidence")
    before, path = entries(own), own.folder / known_leaks.FILE
    document = json.loads(path.read_text())
    document["novelty"] = document["bisections"][0]["novelty"] = True
    path.write_bytes(json.dumps(document, indent=2).replace("\n", "\r\n").encode("utf-8-sig"))
    assert entries(own) == before != {}
    path.write_text(json.dumps(document | {"format": known_leaks.FORMAT + 1}))
    with pytest.raises(InputError, match="Upgrade leakbisect"):
        entries(own)


def test_a_suspect_is_not_clean_though_its_run_was_flat(own):
    found = evidence.drawn_history("coarse.py", "tiny", "1.0:flat 1.1:leak 1.2:flat")
    own.save(replace(found, windows=(replace(found.windows[0], last_clean=None, suspects=("1.0",)),)))
    assert entries(own)["coarse.py"].clean == ("1.2",)


def test_osv_records_claim_the_releases_that_audit_finds_and_no_others(histories):
    records = {path.stem: json.loads(path.read_text()) for path in histories.glob("osv/*")}
    assert all(name == record["id"] and name.startswith("x_") for name, record in records.items())
    by_case = {record["database_specific"]["case"]: record for record in records.values()}
    assert by_case.keys() == {"twice", "always", "built", "interned"}

    twice = by_case["twice"]
    [affected] = twice["affected"]
    assert affected["package"] == {"ecosystem": "PyPI", "name": "my-pkg", "purl": "pkg:pypi/my-pkg"}
    assert affected["versions"] == ["1.2", "1.3", "1.10", "2.1"]
    assert [one["events"] for one in affected["ranges"]] == [
        [{"introduced": "1.2"}, {"fixed": "1.10.post1"}],
        [{"introduced": "2.1"}, {"last_affected": "2.1"}],
    ]
    assert [reference["type"] for reference in twice["references"]] == ["REPORT", "FIX"]
    assert twice["modified"] == "2026-01-02T00:00:00Z"
    assert "a cache has no bound" in twice["details"]
    # 1.2 was not measured, and `fixed: 1.3` would claim it.
    assert by_case["always"]["affected"][0]["ranges"][0]["events"] == [{"introduced": "1.0"}, {"last_affected": "1.1"}]
    assert "package" not in by_case["interned"]["affected"][0]
