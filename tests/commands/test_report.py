"""`report`, through the command line."""

from leakbisect._model.evidence import Results
from support import evidence


def test_report_needs_evidence_of_any_kind_and_a_folder_of_ours(user):
    assert "holds no evidence" in user.refusal("report")
    user.write("theirs/README.md", "mine")
    assert "will not overwrite" in user.refusal("report", "--results", "theirs")
    Results(user.results).save(evidence.explanation(evidence.case("explained")))
    [page] = (user.folder / user.json("report")["page"]).parent.glob("cases/*.html")
    assert "cache.kept" in page.read_text("utf-8")
