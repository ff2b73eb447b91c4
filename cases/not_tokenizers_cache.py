"""A tokenizer that grows with every new text is no leak.

Symptom: a report of memory that rises without end while long strings are encoded.
Cause: the BPE model caches the tokens of each word, up to a fixed number of words. Unsplit, a whole text is one word.
Fix: none is needed.
"""

import uuid

from tokenizers import Tokenizer
from tokenizers.models import BPE

vocabulary = {digit: number for number, digit in enumerate("0123456789abcdef")}
tokenizer = Tokenizer(BPE(vocabulary, []))


def step() -> None:
    tokenizer.encode(uuid.uuid4().hex * 10)
