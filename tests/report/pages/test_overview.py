"""What README.md, index.html and the page of each workload hold."""

import re
from dataclasses import replace

from leakbisect._model.evidence import Results
from leakbisect._report.pages.publish import render
from support import evidence
from support.rendered import MARKDOWN, tables_of


def test_the_summary_has_one_full_row_for_each_workload_and_the_incidents_first(rendered):
    incidents, scripts, cases = tables_of(rendered / "README.md")
    assert [row[0].split()[0] for row in incidents] == ["patchy", "buffer"]
    assert [row[0] for row in scripts] == ["compared.py"]
    assert [(row[0], row[1].split()[0]) for row in cases] == [
        ("tiny", "also-leaks"),
        ("tiny", "patchy"),
        ("other", "buffer"),
    ]
    assert all(cell for table in (incidents, scripts, cases) for row in table for cell in row)
    patchy, buffer = incidents
    assert "(stand-in)" in patchy[0]
    assert patchy[1].startswith("Leak: tiny 1.2 to 1.4, fixed in 1.5.")
    assert buffer[1] == "No leak: the buffer is filling."
    assert 'id="patchy"' in (rendered / "README.md").read_text("utf-8")  # as in links to earlier versions


def test_each_kind_of_finding_has_its_facts_on_its_page_and_in_the_browser(rendered):
    facts = ["inferred leak", "not measured", "not installable", "ImportError: no frobnicator", "Keep a cache"]
    facts += ["cache keeps one object per step.", "cache.kept", "the leak comes with tiny 1.0 to 1.2", "2026-01-02"]
    facts += ["installed by uv", "leakbisect bisect tiny patchy", "carries the leak", "projects to 4.66 GiB"]
    for patterns in (["cases/*.md", "reports/*/*.md"], ["cases/*.html"]):
        text = "".join(path.read_text("utf-8") for pattern in patterns for path in rendered.glob(pattern))
        assert [fact for fact in facts if fact not in text] == []


def test_the_summary_dates_from_the_oldest_measurement_and_gives_each_environment_its_own_rate(tmp_path):
    faster = replace(evidence.LEAK, rate=2048, measured=evidence.LEAK.measured.replace(year=2025))
    results = Results(tmp_path)
    results.save(evidence.runs(evidence.case("two"), slow=evidence.LEAK, fast=faster))
    render(results)
    text = (tmp_path / "README.md").read_text("utf-8")
    assert "measured from 2025-01-02 to 2026-01-02" in text
    assert "900 B/step in the environment slow, and by 2 KiB/step in fast." in text


def test_a_word_is_explained_once_and_only_on_a_page_that_uses_it(rendered):
    explained = {
        name: re.findall("<dfn>(.*?)</dfn>", (rendered / f"cases/{name}.html").read_text("utf-8"))
        for name in ("patchy", "buffer")
    }
    assert [explained["patchy"].count(word) for word in ("flat", "window", "stand-in", "bounded")] == [1, 1, 1, 0]
    assert [explained["buffer"].count(word) for word in ("flat", "window", "stand-in", "bounded")] == [1, 0, 0, 1]


def test_every_link_and_picture_leads_somewhere(rendered):
    for page in rendered.rglob("*.md"):
        html = MARKDOWN.render(page.read_text("utf-8"))
        targets = re.findall(r'(?:href|src)="(?!https:)([^"]+)"', html)
        assert bool(targets) != page.match("reports/*/*")  # a report is pasted elsewhere
        assert [target for target in targets if not (page.parent / target).is_file()] == []
