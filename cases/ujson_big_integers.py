"""Parsing an integer that does not fit in 64 bits leaks its digits.

Symptom: a service that reads JSON with very large numbers grows with each of them.
Cause: ujson copies the digits into a buffer to convert them, and never frees it.
Fix: the buffer is freed after the conversion.
"""

import ujson

document = '{"modulus": %d}' % 2**1024


def step() -> None:
    ujson.loads(document)
