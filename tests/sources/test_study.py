"""What `explain` does inside a process leaves the workload as it was."""

import subprocess
import sys

from support.user import ROOT

INSIDE = ROOT / "harness" / "leakbisect" / "_sources" / "launched" / "inside"
ORDERS_IN_THE_MIDDLE_OF_TUPLES = """
import gc, leakbisect_study

def numbers_after(order):
    order()
    yield from range(200)

gc.disable()
study = leakbisect_study.Study()
for order in (study.begin, study.mark, lambda: study.end(with_largest=True)):
    print(len(tuple(numbers_after(order))))
"""


def test_a_tuple_that_is_half_built_during_an_order_can_be_finished():
    command = [sys.executable, "-B", "-c", ORDERS_IN_THE_MIDDLE_OF_TUPLES]
    done = subprocess.run(command, cwd=INSIDE, capture_output=True, text=True)
    assert (done.stderr, done.stdout.split()) == ("", ["200"] * 3)
