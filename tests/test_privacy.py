"""A script is published as it is, and a secret in it gets a warning."""

import json
import socket

import pytest

from leakbisect._privacy import loopback_url, scrub, suspected_secrets


def test_the_stored_script_is_unchanged_and_its_secret_is_pointed_out(user):
    user.environ |= {"TOKENIZER": "sentencepiece", "HUB_TOKEN": "open-sesame-1"}
    source = f"KIND = 'sentencepiece'\nlogin('open-sesame-1')  # on {socket.gethostname()}, in {user.folder}\n"
    user.write("job.py", source)
    said = user.run("run", "job.py", status=125).stderr
    [stored] = user.results.glob("evidence/*/runs.json")
    assert json.loads(stored.read_text())["about"]["source"] == source
    assert "job.py may hold a secret: the value of HUB_TOKEN in line 2." in said
    assert "open-sesame" not in said


@pytest.mark.parametrize(
    ("line", "suspect"),
    [
        ("connect('postgres://me:hunter2@db/prod')", "an address with credentials"),
        ("get('https://example.invalid/a?access_token=0123456789')", "an address with credentials"),
        (f"login('hf_{'aB3' * 11}')", "an access token"),
        ("os.environ['WANDB_API_KEY'] = '0123456789abcdef'", "a password or key"),
        ("login(password='correct-horse')", "a password or key"),
        ("login('given-at-the-prompt')", "the value of PASSWORD"),
        ("# See https://example.invalid/issues?q=leak", None),
        ("connect(f'postgres://me:{password}@db/prod')", None),
        ("load(tokenizer='bert-base-cased', eos_token='<|endoftext|>', obs_key='observation')", None),
        ("token = os.environ['HF_TOKEN']", None),
    ],
)
def test_what_looks_like_a_secret(line, suspect):
    assert suspected_secrets(line, {"PASSWORD": "given-at-the-prompt"}, ()).get(1) == suspect


def test_a_host_name_is_taken_out_unless_it_is_a_word_of_the_script(monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "worker")
    assert scrub("lost worker") == "lost <host>"
    assert scrub("line 3, in worker", source="def worker():") == "line 3, in worker"
    assert scrub("worker.py") == "worker.py"


def test_a_quoted_line_of_the_script_is_unchanged():
    line = "get('https://example.invalid/a/b')"
    assert scrub(line, source=f"def step():\n    {line}\n") == line != scrub(line)


def test_credentials_leave_an_address_of_any_scheme():
    assert scrub("-b amqp://bob:p@ss@localhost:5672// worker") == "-b amqp://<credentials>@localhost:5672// worker"
    assert loopback_url("http://localhost/a?key=0123456789&n=12345678") == "http://localhost/a?key=<key>&n=12345678"


def test_bytes_that_are_no_text_can_be_stored():
    assert scrub("caf\udce9").encode() == b"caf?"
