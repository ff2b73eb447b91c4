import csv
from dataclasses import replace

import pytest

from leakbisect._model.evidence import Results
from leakbisect._model.meters import METERS, Meter, Resource
from leakbisect._report import phrases
from leakbisect._report.headlines import headline
from leakbisect._report.pages.publish import render
from leakbisect._sampling.source import record
from leakbisect._verdict.criteria import Criteria
from leakbisect._verdict.rule import judge
from leakbisect._verdict.stopping import is_settled
from support.drawn import Drawn, reading
from support.scripted import bisect_releases

# The example of docs/architecture.md.
MAPPINGS = Resource("mappings", noun="mapping", notable=32, plenty={"scan": 256, "full": 4096})
MAPPING_COUNT = Meter("maps", label="mapped regions", resource=MAPPINGS, resolution=0, smallest_leak=8)


@pytest.fixture
def added():
    METERS.append(MAPPING_COUNT)
    yield
    METERS.remove(MAPPING_COUNT)


def measured(per_step):
    source = Drawn(lambda step: reading() | {MAPPING_COUNT: 60 + per_step * step})
    recording = record(source, 60, lambda series: is_settled(series, Criteria("full", 15)))
    return recording.series, judge(recording.series, recording.ending)


def test_one_more_meter_is_judged_searched_stored_and_shown(added, tmp_path, monkeypatch):
    monkeypatch.setenv("LEAKBISECT_CACHE_DIR", str(tmp_path / "cache"))
    (_, flat), (series, leak) = measured(0), measured(2)
    assert (flat.kind, leak.kind, phrases.growth(leak)) == ("flat", "leak", "2 mappings/step")

    found, _ = bisect_releases([lambda job: flat, lambda job: leak, lambda job: flat])
    assert headline(found) == "tiny 1.1 introduced a mapping leak; 1.2 fixed it."

    rows = tuple(replace(row, probe=replace(row.probe, series=series)) for row in found.releases)
    found, results = replace(found, releases=rows), Results(tmp_path / "results")
    results.save(found)
    assert results.load() == ([found], [])
    assert render(results) == []
    with open(results.folder / "results.csv") as table:
        assert [row["resource"] for row in csv.DictReader(table)] == ["mappings"]
    assert "mapped regions" in next(results.folder.glob("plots/*/*.svg")).read_text()
