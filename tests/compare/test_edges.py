"""An edge is confirmed only against what carries the leak."""

from leakbisect._report import bisection_phrases
from support.scripted import (
    Tiny,
    bisect_scripted,
    broken,
    buffer,
    clean,
    leaking,
)


def window_of(script):
    """Two releases, each beside the helper and the bystander of its time."""
    found, _ = bisect_scripted(Tiny(2, lambda label: {"helper": label, "bystander": label}), script)
    [window] = found.windows
    assert (window.last_clean, window.first_bad) == ("1.0", "1.1")
    return window, bisection_phrases.headline(found)


def test_a_dependency_that_was_released_in_between_is_blamed():
    window, headline = window_of(lambda versions: leaking() if versions["helper"] == "1.1" else clean)
    assert (window.confirmed, window.culprits) == (False, ["helper"])
    assert "helper 1.0 to 1.1" in headline


def test_an_innocent_dependency_is_not():
    window, _ = window_of(lambda versions: leaking() if versions["tiny"] == "1.1" else clean)
    assert (window.confirmed, window.culprits, len(window.edges[0].differences)) == (True, ["tiny"], 3)


def test_nor_is_one_that_the_release_cannot_be_installed_without():
    def script(versions):
        return clean if versions["tiny"] == "1.0" else leaking() if versions["helper"] == "1.1" else broken

    window, _ = window_of(script)
    assert (window.confirmed, window.culprits) == (True, ["tiny"])


def test_a_warm_up_does_not_take_the_blame_for_a_dependencys_leak():
    def script(versions):
        if versions["helper"] == "1.1":
            return leaking(200)
        return buffer(80) if versions["tiny"] == "1.1" else clean

    window, _ = window_of(script)
    assert (window.confirmed, window.culprits) == (False, ["helper"])


def test_a_leak_that_takes_two_changes_names_both():
    window, _ = window_of(lambda versions: leaking() if versions["tiny"] == versions["helper"] == "1.1" else clean)
    assert (window.confirmed, window.culprits) == (True, ["helper", "tiny"])
