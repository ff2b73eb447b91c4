"""`bisect` names the package that carries a leak, when that is not the one that was asked about."""

from support.packages import CLEAN, leaking

FRONT = "from helper import work\n"


def window_of(user, budget="0.5"):
    user.write("job.py", "import front\n\ndef step():\n    front.work()\n")
    bisection = user.bisect("front", "job.py", "--budget", budget)
    [window] = bisection["windows"]
    assert (window["last_clean"], window["first_bad"]) == ("1.0", "2.0")
    return window, bisection["summary"]


def test_a_dependency_that_was_released_in_between_is_blamed(user, index):
    for version, code in (("1.0", CLEAN), ("2.0", leaking())):
        index.publish("helper", version, code)
        index.publish("bystander", version)
        index.publish("front", version, FRONT, requires=["helper", "bystander"])
    window, summary = window_of(user)
    assert (window["confirmed"], window["culprits"]) == (False, ["helper"])
    assert "helper 1.0 to 2.0" in summary


def test_a_dependency_whose_floor_was_raised_is_blamed(user, index):
    for version, code in (("1.0", CLEAN), ("2.0", leaking())):
        index.publish("helper", version, code)
        index.publish("front", version, FRONT, requires=[f"helper>={version}"])
    window, _ = window_of(user)
    assert (window["confirmed"], window["culprits"]) == (False, ["helper"])


def test_an_innocent_dependency_that_had_to_move_is_not(user, index):
    for version, code in (("1.0", CLEAN), ("2.0", leaking())):
        index.publish("helper", version)
        index.publish("front", version, code, requires=[f"helper>={version}"])
    window, _ = window_of(user)
    assert (window["confirmed"], window["culprits"]) == (True, ["front"])


def test_a_warm_up_does_not_take_the_blame_for_a_dependencys_leak(user, index):
    warms_up = """
import helper, time
cache, warm = [], time.monotonic() + 1
def work():
    helper.work()
    if time.monotonic() < warm:
        cache.append(bytearray(20))
"""
    for version, helper, front in (("1.0", CLEAN, FRONT), ("2.0", leaking(100), warms_up)):
        index.publish("helper", version, helper)
        index.publish("front", version, front, requires=["helper"])
    window, _ = window_of(user, budget="4")
    assert (window["confirmed"], window["culprits"]) == (False, ["helper"])
