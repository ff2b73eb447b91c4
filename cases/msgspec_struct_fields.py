"""Decoding JSON into a Struct leaks the value of every field.

Symptom: a consumer grows by about the size of the messages that it decodes.
Cause: msgspec takes one reference too many to each value before it stores it in the Struct.
Fix: the extra increment is gone (jcrist/msgspec#312).
"""

import msgspec


class Comment(msgspec.Struct):
    author: str
    text: str


decoder = msgspec.json.Decoder(Comment)
message = msgspec.json.encode(Comment("a reader", "Well put. " * 50))


def step() -> None:
    decoder.decode(message)
