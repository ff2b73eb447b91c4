"""Indexes that are slow, broken, private or old-fashioned, and the settings that name them."""

import os
import sys
import threading
import time
from dataclasses import replace
from datetime import date
from pathlib import Path

import pytest

from leakbisect import _records
from leakbisect._environments import interpreters
from leakbisect._environments.builder import Builder, _Outcome
from leakbisect._environments.recipe import Recipe
from leakbisect._errors import InputError, OutsideError
from leakbisect._releases.index import Index
from leakbisect._releases.release import allows
from leakbisect._releases.settings import IndexSettings, user_settings
from support import packages
from support.index import LocalIndex
from support.workloads import calling


@pytest.fixture(autouse=True)
def tiny(user, index, monkeypatch):
    """Also gives this process the user's settings, and no others."""
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("LEAKBISECT_CACHE_DIR", str(user.cache))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(user.folder / "config"))
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(user.folder / "system"))
    monkeypatch.chdir(user.folder)
    user.write("system/uv/uv.toml", "")
    index.publish_history("tiny", "1.0 1.1", leaks=["1.1"])
    user.write("work.py", calling("tiny"))


@pytest.fixture
def other():
    server = LocalIndex()
    yield server
    server.stop()


def versions(settings, project="tiny"):
    return [str(release.version) for release in Index(settings).releases(project)]


def build(settings, *requirements, **details):
    recipe = Recipe(requirements=requirements or ("tiny==1.0",), **details)
    return Builder(settings, fresh=False).build(recipe, threading.Event()).contents.versions


def test_passing_faults_are_retried_after_growing_pauses(index):
    statuses, moments = iter([503, 500, 429]), []
    index.retry_after = 2
    index.fault = lambda path: moments.append(time.monotonic()) or next(statuses, None)
    assert versions(IndexSettings(index.url)) == ["1.0", "1.1"]
    assert all(moments[n + 1] - moments[n] >= pause for n, pause in enumerate([0.25, 0.5, 2]))


def test_a_timeout_and_an_answer_cut_short_are_retried(index, monkeypatch):
    monkeypatch.setenv("UV_HTTP_TIMEOUT", "1")
    index.fault = lambda path: index.stall() if len(index.requests) == 1 else None
    index.cut_short = lambda path: len(index.requests) == 2
    assert versions(IndexSettings(index.url)) == ["1.0", "1.1"]
    assert len(index.requests) >= 3


def test_a_lasting_fault_is_reported_as_the_indexs(user, index):
    index.fault = lambda path: 503
    done = user.run("bisect", "tiny", "work.py", status=125)
    assert "answered HTTP 503, 5 times in a row" in done.stderr
    assert not user.results.exists()


@pytest.mark.parametrize("where", ["/simple/", "/files/"])
@pytest.mark.parametrize("fault", [401, 403, 408, 429, 503, "timeout", "cut short", "down"])
def test_a_fault_while_installing_is_never_held_against_the_release(user, index, other, monkeypatch, where, fault):
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    if fault == "timeout":
        monkeypatch.setenv("UV_HTTP_TIMEOUT", "1")
        index.fault = lambda path: index.stall() if path.startswith(where) else None
    elif fault == "cut short":
        index.cut_short = lambda path: path.startswith(where)
    elif fault == "down":
        other.stop()
        index.projects["tiny"][0]["url"] = other.url.replace("/simple/", "/files/tiny-1.0-py3-none-any.whl")
    else:
        index.fault = lambda path: fault if path.startswith(where) else None
    with pytest.raises(OutsideError):
        build(IndexSettings(other.url if (fault, where) == ("down", "/simple/") else index.url))
    assert not list(user.cache.glob("recipes/*"))


def test_the_installer_retries_too(index):
    statuses = iter([503])
    index.fault = lambda path: next(statuses, None) if path.startswith("/files/") else None
    assert build(IndexSettings(index.url)) == {"tiny": "1.0"}


def test_a_conda_mirror_is_honoured_and_its_fault_is_no_verdict(user, index, monkeypatch):
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", index.url)
    index.fault = lambda path: 401
    with pytest.raises(OutsideError, match="conda-forge"):
        interpreters.find("3.8", ("zlib",), threading.Event())
    assert any(path.startswith("/simple/conda-forge/") for path in index.requests)
    assert not list(user.cache.glob("prefixes/*"))


def test_a_private_html_index_without_dates_bisects_and_replays_offline_another_day(user, index):
    index.html_only, index.credentials = True, "me:p@ss/word-4711"
    user.environ["PIP_INDEX_URL"] = index.url.replace("//", "//me:p%40ss%2Fword-4711@")
    words = ("tiny", "work.py", "--jobs", "1")
    first = user.bisect(*words)
    assert [window["first_bad"] for window in first["windows"]] == ["1.1"]
    stored = [
        *user.results.rglob("*.*"),
        *(p for n in ("evidence", "recipes", "indexes") for p in user.cache.glob(f"{n}/*")),
    ]
    assert [path for path in stored if path.is_file() and b"word-4711" in path.read_bytes()] == []
    user.run("cache", "prune")
    index.stop()
    # Without dates, a resolution holds for a day.
    for path in user.cache.glob("recipes/*.json"):
        _records.write(path, replace(_records.read(path, _Outcome), expires=date(2020, 1, 1)))
    replay = user.run("bisect", *words)
    assert "Going by the releases of tiny as listed on" in replay.stderr
    assert "running" not in replay.stderr
    assert user.bisect(*words) == first


def test_wrong_credentials_are_named_but_not_shown(index):
    index.credentials = "me:right"
    with pytest.raises(OutsideError, match=r"HTTP 401\. Check the credentials") as raised:
        versions(IndexSettings(index.url.replace("//", "//me:wrong-4711@")))
    assert "4711" not in str(raised.value)


def test_careless_uploads_do_not_spoil_the_list(index):
    for name in ("tiny-latest.tar.gz", "tiny-1.0-final-SNAPSHOT.zip", "tiny-1.2.win32.exe", "tiny-0.9-py2.7.egg"):
        index.add_file("tiny", name, b"")
    for version in ("1!0.1", "1.10", "1.9.post1", "1.9rc1", "1.9+cpu", "1.2"):
        index.publish("tiny", version)
    first, second, *_, last = index.projects["tiny"]
    first["upload-time"], second["upload-time"] = "last week", "2023-01-01T23:30:00-02:00"
    last |= {"yanked": "it leaks", "size": "big", "requires-python": 3}
    releases = Index(IndexSettings(index.url)).releases("Tiny")
    assert [str(r.version) for r in releases] == ["1.0", "1.1", "1.2", "1.9rc1", "1.9", "1.9.post1", "1.10", "1!0.1"]
    assert [release.released() for release in releases[:2]] == [None, date(2023, 1, 2)]
    assert [str(release.version) for release in releases if release.yanked] == ["1.2"]


@pytest.mark.parametrize("html_only", [False, True])
def test_a_yanked_release_is_listed_and_installs(index, html_only):
    index.html_only = html_only
    index.publish("tiny", "1.2", yanked=True)
    assert [release.yanked for release in Index(IndexSettings(index.url)).releases("tiny")] == [False, False, True]
    assert build(IndexSettings(index.url), "tiny==1.2", as_of=date(2023, 6, 1)) == {"tiny": "1.2"}


@pytest.mark.parametrize(
    ("requires", "expected"),
    [(">=3.8.*", False), (">=3.6.*", True), (">=3.7.1,<3.7.5", True), ("!=3.7.*", False), ("three", True)],
)
def test_requires_python_as_old_releases_write_it(requires, expected):
    assert allows(requires, (3, 7)) is expected


@pytest.mark.parametrize("spelling", ["My.Tiny_Pkg", "my-tiny-pkg", "MY__TINY..PKG"])
def test_names_match_in_any_spelling(index, spelling):
    index.publish("my-tiny-pkg", "2.0")
    assert versions(IndexSettings(index.url), spelling) == ["2.0"]
    assert build(IndexSettings(index.url), spelling) == {"my-tiny-pkg": "2.0"}


def test_find_links_in_a_folder_with_spaces_and_accents(user):
    folder = user.folder / "mes roues, été"
    folder.mkdir()
    for name, content in (packages.wheel("tiny", "3.0"), packages.wheel("tiny-extra", "4.0"), ("notes.txt", b"")):
        (folder / name).write_bytes(content)
    settings = IndexSettings().with_options([("no-index", ""), ("find-links", str(folder))])
    assert versions(settings) == ["3.0"]
    assert build(settings, "tiny", as_of=date(2020, 1, 1)) == {"tiny": "3.0"}


def test_pip_merges_indexes_and_passes_over_a_403(user, index, other, monkeypatch):
    other.publish("tiny", "5.0")
    conf = user.write("pip.conf", f"[global]\nindex_url = {index.url}\n[install]\nextra-index-url =\n  {other.url}")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(conf))
    assert versions(user_settings()) == ["1.0", "1.1", "5.0"]
    other.fault = lambda path: 403
    assert versions(user_settings()) == ["1.0", "1.1"]


def test_uv_takes_the_first_index_and_the_nearest_settings_come_first(user, index, other, monkeypatch):
    other.publish("tiny", "5.0")
    other.credentials = "me:secret"
    user.write("config/uv/uv.toml", f"[[index]]\nurl = '{index.url}'\n[[index]]\nurl = '{index.url}'\ndefault = true")
    user.write("pyproject.toml", f"[[tool.uv.index]]\nname = 'in-house'\nurl = '{other.url}'")
    monkeypatch.chdir(user.write("member/pyproject.toml", "[project]\nname = 'says-nothing-to-uv'").parent)
    monkeypatch.setenv("UV_INDEX_IN_HOUSE_USERNAME", "me")
    monkeypatch.setenv("UV_INDEX_IN_HOUSE_PASSWORD", "secret")
    assert versions(user_settings()) == ["5.0"]
    assert build(user_settings(), "tiny") == {"tiny": "5.0"}
    monkeypatch.setenv("UV_INDEX", index.url)
    assert versions(user_settings()) == ["1.0", "1.1"]


@pytest.mark.parametrize("text", ["index = 3", "index-url = [", "index = ['x']"])
def test_broken_uv_settings_are_named(user, text):
    user.write("uv.toml", text)
    with pytest.raises(InputError, match=r"uv\.toml"):
        user_settings()


def test_an_address_that_is_no_index_is_named(index):
    index.files["tiny"] = b"a sign-in page"
    with pytest.raises(OutsideError, match="did not answer with a package list"):
        versions(IndexSettings(index.url))


@pytest.mark.parametrize("option", ["--with", "--python"])
@pytest.mark.parametrize("text", ["--index-url=x", "tiny\n--no-binary=:all:", "$(touch ran)"])
def test_text_is_never_taken_for_an_option_or_a_command(user, index, option, text):
    assert repr(text) in user.refusal("run", "work.py", f"{option}={text}")
    assert index.requests == []
    assert not Path("ran").exists()


def test_paths_and_arguments_with_spaces_accents_and_shell_signs(user):
    odd = "é $(touch ran); a,b:c"
    user.environ["LEAKBISECT_CACHE_DIR"] = str(user.cache / "mön cache")
    user.write(f"{odd}/mon essai.py", f"import sys, tiny\nassert sys.argv[1:] == [{odd!r}]\ndef step(): tiny.work()")
    user.write(f"{odd}/mes paquets.txt", "Tiny==1.0")
    words = (f"{odd}/mon essai.py", "-r", f"{odd}/mes paquets.txt", "--results", f"{odd}/résultats")
    assert user.measure(*words, "--python", sys.executable, "--", odd)["verdict"] == "flat"
    assert (user.folder / odd / "résultats/README.md").exists()
    assert not list(user.folder.parent.rglob("ran"))


def test_a_listing_that_shortens_its_links_loses_no_release(user):
    for version in ("1.0", "1.1"):
        name, content = packages.wheel("tiny", version)
        (user.folder / name).write_bytes(content)
    links = "".join(f'<a href="{path.name}">tiny-1..&gt;</a>' for path in user.folder.glob("*.whl"))
    user.environ["PIP_FIND_LINKS"] = str(user.write("links.html", links))
    user.write("job.py", "def step():\n    pass\n")
    assert "from 1.0 to 1.1" in user.refusal("bisect", "tiny>5", "job.py")
