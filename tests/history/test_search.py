"""The search among the commits of a real repository."""

import subprocess

import pytest

from leakbisect._history.search import earlier_start, find_transition


def test_a_branch_that_forked_before_the_leak_gets_no_credit_for_the_fix(project):
    project.commit("Start")
    project.git("branch", "old")
    leaky = project.commit("Leak", {"leak": ""})
    project.git("switch", "old")
    for number in range(6):
        project.commit(f"Unrelated {number}")
    project.merge("old")
    project.git("rm", "leak")
    fix = project.commit("Fix")
    tip = project.commit("Release", tag="v2")
    leaks = project.holds("leak")
    assert find_transition(project.fetched(), leaky, tip, lambda commit: not leaks(commit)).suspects == (fix,)


def test_a_merge_is_named_when_neither_parent_leaks(project):
    start = project.commit("Start", tag="v1")
    project.git("switch", "-c", "side")
    project.commit("One half", {"a": ""})
    project.git("switch", "main")
    project.commit("The other", {"b": ""})
    merge = project.merge("side")
    tip = project.commit("Later", tag="v2")
    assert find_transition(project.fetched(), start, tip, project.holds("a", "b")).suspects == (merge,)


def test_commits_that_do_not_build_are_suspects_and_never_the_answer(project):
    start = project.commit("Start", tag="v1")
    last_clean = project.commit("Fine")
    hidden = [project.commit("Break", {"broken": ""}), project.commit("Leak", {"leak": ""})]
    project.git("rm", "broken")
    mended = project.commit("Mend")
    tip = project.commit("Release", tag="v2")
    turn = find_transition(project.fetched(), start, tip, project.holds("leak"))
    assert (turn.before, turn.suspects) == (last_clean, (*hidden, mended))


def test_a_leak_that_is_older_than_the_branch_point_is_followed_back(project):
    project.commit("Start", tag="v1")
    first_bad = project.commit("Leak", {"leak": ""})
    fork = [project.commit(f"Later {number}") for number in range(4)][-1]
    repository, leaks = project.fetched(), project.holds("leak")
    assert find_transition(repository, earlier_start(repository, fork, leaks), fork, leaks).suspects == (first_bad,)


def test_strides_that_leap_into_untestable_commits_turn_back(project):
    project.commit("Too old", {"broken": ""})
    for number in range(6):
        project.commit(f"Too old {number}")
    clean = project.commit("Runs", {"broken": None})
    project.commit("Leak", {"leak": ""})
    tip = [project.commit(f"Later {number}", tag=f"v{number}") for number in range(9)][-1]
    assert earlier_start(project.fetched(), tip, project.holds("leak")) == clean


@pytest.mark.heavy
def test_a_history_of_many_thousand_commits_is_listed_whole(project):
    commit = "commit refs/heads/main\ncommitter T <t@example.invalid> 1 +0000\ndata 0\n\n"
    subprocess.run(["git", "fast-import", "--quiet"], cwd=project.folder, input=commit * 7000, text=True, check=True)
    project.git("tag", "v1")
    tip = project.git("rev-parse", "HEAD")
    line = project.fetched().first_parents(tip)
    assert (len(line), line[0]) == (7000, tip)
