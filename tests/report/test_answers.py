"""Each workload gets one answer, which its measurements bear out."""

from dataclasses import replace
from datetime import timedelta

import pytest

from leakbisect._model.change import Change
from leakbisect._model.evidence import Results
from leakbisect._model.findings import Threshold, WorkloadInfo
from leakbisect._report.answers import answer, by_workload
from support import evidence, recorded
from support.evidence import (
    BOUNDED,
    FLAT,
    LEAK,
    SOURCE,
    STILL_FILLING,
    case,
    drawn_history,
    explanation,
    failed,
    runs,
    unconfirmed,
)

SCRIPT = WorkloadInfo("job.py", False, "job.py", SOURCE)
TRACED = replace(explanation(SCRIPT), answered=True)
CHANGE = (Change("tiny", "1.0", "1.2"),)


def later(probe):
    return replace(probe, measured=probe.measured + timedelta(1))


def history(text):
    return drawn_history("job.py", "tiny", text)


def suspecting(text):
    found = history(text)
    broken = tuple(version for version, probe in found.by_version.items() if probe.is_undecided)
    return replace(found, windows=(replace(found.windows[0], suspects=broken),))


def diff(outcome, good=FLAT, bad=LEAK, **more):
    culprits = CHANGE * (outcome == "culprits")
    return evidence.diff(SCRIPT, good, bad, outcome, differences=CHANGE, culprits=culprits, **more)


def expecting(finding, met=True):
    return replace(finding, runs=tuple(replace(run, as_expected=met) for run in finding.runs))


WINDOW = history("1.0:flat 1.1:leak 1.2:leak 1.3:flat")
ALIKE, NONE = history("1.0:leak 1.1:leak"), history("1.0:flat 1.1:flat")
SCRIPTS = {
    "a leak": ([runs(SCRIPT, own=LEAK)], "leak: child 2 (worker) grows by 900 B/step.", "leakbisect explain"),
    "flat": ([runs(SCRIPT, own=FLAT)], "no leak: nothing grows", "Nothing."),
    "bounded": ([runs(SCRIPT, own=BOUNDED)], "no leak: growth is bounded", "Nothing."),
    "unsettled": ([runs(SCRIPT, own=STILL_FILLING)], "could not tell: child 2 (worker) grows", "--budget"),
    "broken": ([runs(SCRIPT, own=failed("Killed"))], "could not tell: it did not run.", "output"),
    "half broken": ([runs(SCRIPT, a=FLAT, b=failed(""))], "could not tell: it did not run in the environment b", ""),
    "a window": ([WINDOW], "leak: tiny 1.1 to 1.2, fixed in 1.3.", "Upgrade tiny to 1.3."),
    "no fix": ([history("1.0:flat 1.1:leak")], "leak: tiny 1.1, not fixed in any", "Go back to tiny 1.0."),
    "no start": ([history("1.0:leak 1.1:flat")], "leak: tiny 1.0 (the oldest measured), fixed in 1.1.", "Upgrade"),
    "older ones broken": ([suspecting("0.9:broken 1.0:leak 1.1:flat")], "leak: tiny 1.0 (the oldest measured)", ""),
    "a gap at the fix": ([suspecting("1.0:leak 1.1:broken 1.2:flat")], "leak: tiny 1.0, the oldest release", ""),
    "not confirmed": ([unconfirmed(WINDOW)], "could not tell: tiny 1.1 may have", "--budget"),
    "alike": ([ALIKE], "leak: all 2 releases of tiny leak alike", "leakbisect explain"),
    "no release leaks": ([NONE], "no leak: none showed in the 2 releases", "Nothing."),
    "a leak that the bisection missed": ([NONE, runs(SCRIPT, own=LEAK)], "leak: child 2", "leakbisect explain"),
    "a buffer after all": ([ALIKE, runs(SCRIPT, own=later(BOUNDED))], "no leak: growth is bounded", "Nothing."),
    "a window, then an upgrade": ([WINDOW, runs(SCRIPT, own=later(FLAT))], "leak: tiny 1.1 to 1.2", "Upgrade"),
    "cured by an edit": ([WINDOW, runs(replace(SCRIPT, source="pass"), own=later(FLAT))], "no leak", "Nothing."),
    "a culprit": ([diff("culprits")], "leak: child 2 (worker) grows by 900 B/step in new", "Keep tiny as in old."),
    "a culprit, bisected": ([diff("culprits", bad=later(LEAK)), WINDOW], "leak: tiny 1.1 to 1.2", "Upgrade"),
    "no difference": ([diff("no leak", bad=FLAT)], "no leak: neither old nor new leaks.", "Nothing."),
    "reversed": ([diff("reversed", LEAK, FLAT)], "leak: old leaks and new does not.", "Swap"),
    "no rise": ([diff("no rise", threshold=Threshold())], "no higher peak: the peak of new is not above", "Nothing."),
    "explained": ([TRACED], "leak: child 2", "Release what accumulates"),
    "explained, then run for longer": ([TRACED, runs(SCRIPT, own=BOUNDED)], "no leak", "Nothing."),
}


@pytest.mark.parametrize(("records", "opening", "advice"), SCRIPTS.values(), ids=SCRIPTS)
def test_a_script_gets_its_answer_from_the_measurements(records, opening, advice):
    found = answer(records)
    assert f"{found.outcome}: {found.text}".startswith(opening)
    assert advice in found.advice
    assert found.cause


def test_what_explain_traced_is_the_cause():
    assert "kept by cache.kept" in answer([runs(SCRIPT, own=LEAK), TRACED]).cause


LEAKY = case("leaky", finding="The MKL build leaks.", cause="a lost tensor", advice="Use another build.")
BUFFER = case("buffer", finding="No leak: a buffer fills.", cause="a buffer", advice="Choose a smaller one.")


@pytest.mark.parametrize(
    ("record", "said"),
    [
        (runs(LEAKY, plain=BOUNDED, mkl=LEAK), ("leak", "The MKL build leaks.", "a lost tensor", "Use another build.")),
        (
            expecting(runs(BUFFER, small=BOUNDED, large=STILL_FILLING, other=LEAK)),
            ("no leak", "a buffer fills.", "a buffer", "Choose a smaller one."),
        ),
    ],
)
def test_a_case_with_mixed_verdicts_has_one_answer_in_its_own_words(record, said):
    found = answer([record])
    assert (found.outcome, found.text, found.cause, found.advice) == said


@pytest.mark.parametrize(
    ("record", "outcome"),
    [
        (runs(LEAKY, plain=FLAT), "no leak"),
        (runs(LEAKY, mkl=failed("")), "could not tell"),
        (runs(BUFFER, small=failed("")), "could not tell"),
        (expecting(runs(BUFFER, other=LEAK)), "leak"),
        (expecting(runs(BUFFER, small=LEAK, control=FLAT), met=False), "leak"),
        (replace(WINDOW, about=BUFFER), "leak"),
    ],
)
def test_a_cases_words_are_not_used_against_its_measurements(record, outcome):
    found, about = answer([record]), record.about
    assert (found.outcome, found.has_finding) == (outcome, False)
    assert found.cause != about.cause
    assert found.advice != about.advice


def test_the_newest_evidence_describes_a_case():
    old = drawn_history("renamed", "tiny", "1.0:flat 1.1:leak", title="Old")
    new = runs(replace(old.about, title="New", library="big", cause="a cache"), own=later(LEAK))
    assert answer([old]).library == "tiny"
    found = answer([old, new])
    assert (found.title, found.library, found.cause) == ("New", "big", "a cache")


def test_released_evidence_has_no_blank_answer(tmp_path):
    records, _ = Results(recorded.unpack_released_results(tmp_path)).load()
    answers = {name: answer(own) for name, own in by_workload(records).items()}
    assert all(found.text and found.cause and found.advice for found in answers.values())
    outcomes = [answers[name].outcome for name in ("pipe-pickle", "conda-tf", "sac-buffer", "not-pandas-frames")]
    assert outcomes == ["leak", "leak", "no leak", "no leak"]
