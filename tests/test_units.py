"""Rates as people type them, and as we print them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leakbisect._model.meters import MEMORY
from leakbisect._units import parse_rate


@pytest.mark.parametrize(
    ("text", "rate"),
    [
        ("64", (64, None)),
        ("0", (0, None)),
        (" 64 B ", (64, None)),
        ("1.5KiB", (1536, None)),
        (".5", (0.5, None)),
        ("2MB", (2 << 20, None)),
        ("64 B/step", (64, "step")),
        ("1,023 B / request", (1023, "step")),
        ("2 KiB/s", (2048, "second")),
        ("3600k/hour", (1024, "second")),
    ],
)
def test_a_rate_is_read(text, rate):
    assert parse_rate(text) == rate


@pytest.mark.parametrize("text", ["", "B", "-1", "nan", "inf", "1e999", "1,5 KiB", "64 B/", "64/epoch", "2 fds/step"])
def test_anything_else_is_refused_with_an_example(text):
    with pytest.raises(ValueError, match="is not a rate; write it like 64B"):
        parse_rate(text)


@given(st.floats(1e-9, 1e15), st.sampled_from(["step", "second"]))
def test_a_rate_that_we_print_is_read(rate, unit):
    assert parse_rate(MEMORY.format_rate(rate, unit)) == (pytest.approx(rate, rel=0.01), unit)
