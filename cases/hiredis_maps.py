"""hiredis keeps the keys and values of every RESP3 map that it parses.

Symptom: a Redis client that speaks protocol 3 grows by the size of each HGETALL reply.
Cause: the reader puts each key and value into a dict without giving up its own references to them.
Fix: they are released once the dict holds them (redis/hiredis-py#204).
"""

import hiredis

HGETALL_REPLY = b"%2\r\n$4\r\nname\r\n$6\r\nwidget\r\n$11\r\ndescription\r\n$500\r\n" + b"x" * 500 + b"\r\n"
reader = hiredis.Reader()


def step() -> None:
    reader.feed(HGETALL_REPLY)
    assert reader.gets()[b"name"] == b"widget"
