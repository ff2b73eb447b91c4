"""What the user types reaches the workload and the installer as text."""

import sys
from pathlib import Path

import pytest

from support.workloads import calling


@pytest.fixture(autouse=True)
def tiny(user, index, as_the_user):
    index.publish_history("tiny", "1.0 1.1", leaks=["1.1"])
    user.write("work.py", calling("tiny"))


@pytest.mark.parametrize("option", ["--with", "--python"])
@pytest.mark.parametrize("text", ["--index-url=x", "tiny\n--no-binary=:all:", "$(touch ran)"])
def test_text_is_never_taken_for_an_option_or_a_command(user, index, option, text):
    assert repr(text) in user.refusal("run", "work.py", f"{option}={text}")
    assert index.requests == []
    assert not Path("ran").exists()


def test_paths_and_arguments_with_spaces_accents_and_shell_signs(user):
    odd = "é $(touch ran); a,b:c"
    user.environ["LEAKBISECT_CACHE_DIR"] = str(user.cache / "mön cache")
    user.write(f"{odd}/mon essai.py", f"import sys, tiny\nassert sys.argv[1:] == [{odd!r}]\n" + calling("tiny"))
    user.write(f"{odd}/mes paquets.txt", "Tiny==1.0")
    words = (f"{odd}/mon essai.py", "-r", f"{odd}/mes paquets.txt", "--results", f"{odd}/résultats")
    assert user.measure(*words, "--python", sys.executable, "--", odd)["verdict"] == "flat"
    assert (user.folder / odd / "résultats/README.md").exists()
    assert not list(user.folder.parent.rglob("ran"))
