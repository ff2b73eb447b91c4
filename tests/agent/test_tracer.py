"""What the tracer finds inside a process, which it leaves as it was."""

import ast
import subprocess
import sys
import textwrap

import pytest

from support.code import PACKAGE

AGENT = PACKAGE / "_agent"
ORDERS_IN_THE_MIDDLE_OF_TUPLES = """
import gc, leakbisect_agent, leakbisect_tracer

def numbers_after(order):
    order()
    yield from range(200)

gc.disable()
tracer = leakbisect_tracer.Tracer(leakbisect_agent.reading)
for order in (tracer.begin, tracer.mark, lambda: tracer.end(with_largest=True)):
    print(len(tuple(numbers_after(order))))
"""


def test_a_tuple_that_is_half_built_during_an_order_can_be_finished():
    command = [sys.executable, "-B", "-c", ORDERS_IN_THE_MIDDLE_OF_TUPLES]
    done = subprocess.run(command, cwd=AGENT, capture_output=True, text=True)
    assert (done.stderr, done.stdout.split()) == ("", ["200"] * 3)


LOOKING_AT_A_THREAD_THAT_BUILDS_TUPLES = """
import sys, threading, leakbisect_census, leakbisect_containers

class Proxy:
    __class__ = property(lambda self: Proxy)

def build():
    while not done.is_set():
        tuple(n for n in range(300))

proxies, done = [Proxy() for _ in range(3000)], threading.Event()
sys.addaudithook(lambda event, arguments: None)
sys.setswitchinterval(1e-5)
for _ in range(2):  # a census takes a lone thread to be parked
    threading.Thread(target=build).start()
try:
    for _ in range(3):
        {look}
finally:
    done.set()
"""


@pytest.mark.parametrize("look", ["leakbisect_containers.watchlist.search()", "leakbisect_census.Census().close()"])
def test_audit_hooks_and_proxies_let_no_thread_in_while_its_tuple_is_held(look):
    command = [sys.executable, "-B", "-c", LOOKING_AT_A_THREAD_THAT_BUILDS_TUPLES.format(look=look)]
    done = subprocess.run(command, cwd=AGENT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


SEARCHING_BESIDE_TEMPORARY_VIEWS = """
import sys, threading, time, leakbisect_containers

def resize():
    data = bytearray(10)
    while not done.is_set():
        (memoryview(data), time.sleep(0.001))
        data.append(0)  # fails while the view lives, as does drawing on a pygame surface

others, done = [[] for _ in range(300_000)], threading.Event()
sys.setswitchinterval(1e-5)
threading.Thread(target=resize).start()
for _ in range(5):
    leakbisect_containers.watchlist.search()
done.set()
"""


def test_a_search_keeps_no_temporary_object_of_the_workload_alive():
    command = [sys.executable, "-B", "-c", SEARCHING_BESIDE_TEMPORARY_VIEWS]
    done = subprocess.run(command, cwd=AGENT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


FRAMEWORK = """
cache = []

def receive(number):
    return {"payload": str(number) * 300}

class Trainer:
    def __init__(self, callback):
        self.callbacks = [callback]

    def step(self, number):
        self.callbacks[0].on_step(receive(number))
"""
AROUND_WORK = """
import leakbisect_agent, leakbisect_tracer
tracer = leakbisect_tracer.tracer = leakbisect_tracer.Tracer(leakbisect_agent.reading)  # hidden from the census
tracer.begin()
tracer.mark()
for number in range(300):
    work(number)
print(ascii(tracer.end(False, with_untracked="ctypes" in globals())))
"""


def traced(tmp_path, script):
    """The answer for 300 calls of the script's `work`, beside an installed framework."""
    (site := tmp_path / "site-packages").mkdir()
    (site / "framework.py").write_text(FRAMEWORK)
    (tmp_path / "job.py").write_text(textwrap.dedent(script).lstrip() + AROUND_WORK)
    variables = {"PYTHONPATH": f"{AGENT}:{site}"}
    done = subprocess.run([sys.executable, "-B", tmp_path / "job.py"], env=variables, capture_output=True, text=True)
    assert done.stderr == ""
    return ast.literal_eval(done.stdout)


@pytest.mark.parametrize("container", ["[]", "collections.deque()"])
def test_the_users_class_and_line_are_named_where_a_library_allocates_and_holds(tmp_path, container):
    script = f"""
        import collections, framework

        class Logger:
            def __init__(self):
                self.records = {container}

            def on_step(self, info):
                self.records.append(info)

        class Other:
            def on_step(self, info):
                self.records.append(info)

        framework.running = framework.Trainer(Logger())

        def work(number):
            framework.running.step(number)
    """
    answer = traced(tmp_path, script)
    holder, site = answer["holders"][0], answer["sites"][0]
    assert (holder["path"], holder["attribute"]) == ("framework.running.callbacks[0].records", "Logger.records")
    assert (holder["added_at"], holder["libraries"]) == ([("job.py:8", "self.records.append(info)")], [])
    assert (site["stack"], site["own"][0]) == (["framework.py:5", "job.py:17"], "job.py:17")


def test_a_line_that_adds_through_another_name_is_found(tmp_path):
    answer = traced(tmp_path, "kept = []\n\ndef work(number):\n    alias = kept\n    alias.append(bytes(900))\n")
    assert answer["holders"][0]["added_at"] == [("job.py:5", "alias.append(bytes(900))")]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_objects_that_only_native_code_knows_have_a_type_and_their_receiver_is_named(tmp_path):
    """Strings are always searched for. Any other type has to be found in a sample of pages."""
    script = """
        import ctypes, framework

        def work(number):
            text = str(number) * 40
            framework.receive(text)
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(text))
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(complex(number, 1)))
    """
    answer = traced(tmp_path, script)
    holders = answer["holders"][:2]
    assert [(holder["root"], holder["name"]) for holder in holders] == [("orphan", "str"), ("orphan", "complex")]
    assert [holder["holds"][0][1] for holder in holders] == pytest.approx([300, 300], abs=20)
    assert answer["sites"][0]["libraries"][0] == "framework.py"
