"""Items that skipkeys drops are leaked when the keys are also sorted.

Symptom: the key and the value of every skipped item stay in memory.
Cause: while it collects the items to sort, simplejson's C encoder passes over a skipped one without releasing it.
Fix: the item is released (simplejson/simplejson#358).
"""

import simplejson


def step() -> None:
    board = {"name": "level one", (3, 4): list(range(100))}
    simplejson.dumps(board, skipkeys=True, sort_keys=True)
