"""The corpus's own sentences hold no measured figure, which the next run's table would contradict."""

import re
from pathlib import Path

import pytest
import yaml

CORPUS = Path(__file__).parents[2] / "envs.yaml"
PROSE = ("finding", "advice", "stand_in", "reason")

NUMBER = r"(?<![\w.])\d[\d,]*(?:\.\d+)?"
SIZE = rf"{NUMBER}[ -]?(?:[kKMGT]i?B|B|bytes?)\b|\b(?:kilo|mega|giga)bytes?\b|\b(?:tens|hundreds|thousands) of bytes\b"
RATE = rf"{NUMBER} ?(?:[a-z]+ ?)?(?:/|per |an? )(?:step|call|s|second|minute|hour)\b"
FIGURE = re.compile(f"{SIZE}|{RATE}")


def sentences(node, path=""):
    if isinstance(node, dict):
        for key, value in node.items():
            if key in PROSE:
                yield f"{path}{key}", value
            else:
                yield from sentences(value, f"{path}{key}.")


def test_no_sentence_holds_a_size_or_a_rate():
    prose = dict(sentences(yaml.safe_load(CORPUS.read_text(encoding="utf-8"))["cases"]))
    assert {path.rpartition(".")[2] for path in prose} == set(PROSE)
    assert {path: text for path, text in prose.items() if FIGURE.search(text)} == {}


@pytest.mark.parametrize(
    "text", ["33.6 KiB/step", "about 400 B", "its 20MiB", "100 bytes", "tens of bytes", "kilobytes", "2 files per step"]
)
def test_a_figure_is_recognised(text):
    assert FIGURE.search(text)


@pytest.mark.parametrize("text", ["5.1.0 frees the pixels", "a cache of 10,000 words", "Set TF_DISABLE_MKL=1."])
def test_a_version_or_a_setting_is_no_figure(text):
    assert not FIGURE.search(text)
