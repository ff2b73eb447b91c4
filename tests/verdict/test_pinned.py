"""Every recorded series is judged again. A change to the rule that moves an answer must move its pin on purpose.

To write the pins anew: PYTHONPATH=tests python tests/verdict/test_pinned.py
"""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from leakbisect._measure.peaks import judge_peak
from leakbisect._verdict.burden import Criteria
from leakbisect._verdict.rule import judge
from leakbisect._verdict.stopping import is_settled
from support import recorded
from support.user import ROOT

PINS = recorded.FIXTURES / "pinned-verdicts.json"


def criteria_of(probe):
    return Criteria.of(probe.depth, probe.limits)


def judged_again(probe):
    if probe.limits.peak:
        return judge_peak(probe.series, probe.ending, probe.verdict.reason, probe.limits)
    return judge(probe.series, probe.ending, probe.verdict.reason, criteria_of(probe))


def answer(series, criteria, verdict):
    """The verdict, its rate, and the number of samples after which the rule first lets the run stop."""
    lengths = range(1, len(series.steps) + 1)
    stop = next((length for length in lengths if is_settled(series.between(0, length), criteria)), None)
    return [verdict.kind, verdict.rate, stop]


def answers(scratch):
    probes = recorded.stored_probes(recorded.unpack_released_results(scratch))
    probes |= recorded.stored_probes(recorded.FIXTURES / "format-1")
    found = {name: answer(p.series, criteria_of(p), judged_again(p)) for name, p in probes.items()}
    for name in recorded.TRACES:
        series, criteria = recorded.trace(name), Criteria("full", 15)
        found[name] = answer(series, criteria, judge(series, "budget"))
    return found


def test_verdict_rate_and_stopping_point_are_as_pinned(tmp_path):
    pins = json.loads(PINS.read_text())
    expected = {name: [kind, rate and pytest.approx(rate, rel=1e-9), stop] for name, (kind, rate, stop) in pins.items()}
    assert answers(tmp_path) == expected


def test_the_rule_gives_the_verdicts_that_results_publishes():
    probes = recorded.stored_probes(ROOT / "results")
    assert probes
    for name, probe in probes.items():
        again, stored = judged_again(probe), probe.verdict
        assert (again.kind, again.process) == (stored.kind, stored.process), name
        for new, old in zip(again.resources, stored.resources, strict=True):
            assert replace(new, detection_limit=old.detection_limit, limits=old.limits) == old, name
            assert new.detection_limit <= old.detection_limit, name
        assert (again.rate, again.ceiling, again.plateau_at) == (stored.rate, stored.ceiling, stored.plateau_at), name
        assert probe.ending != "settled" or is_settled(probe.series, criteria_of(probe)), name


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        lines = (f"{json.dumps(name)}: {json.dumps(pin)}" for name, pin in sorted(answers(Path(folder)).items()))
        PINS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
