import ast
import inspect

from leakbisect._model.remark import VERBATIM, remark
from leakbisect._report import wording
from leakbisect._report.wording import SENTENCES, words
from support import code


def remarks_made():
    """The kind and the names of the facts of every remark in the source."""
    for tree in code.modules().values():
        for call in ast.walk(tree):
            if isinstance(call, ast.Call) and getattr(call.func, "id", None) == "remark":
                yield call.args[0].value, [keyword.arg for keyword in call.keywords] + ["cause"] * (len(call.args) - 1)


def test_every_remark_has_a_sentence_that_takes_its_facts_and_no_sentence_is_unused():
    made = list(remarks_made())
    assert {kind for kind, _ in made} == SENTENCES.keys() - {VERBATIM}
    for kind, facts in made:
        inspect.signature(SENTENCES[kind]).bind(**dict.fromkeys(facts))


def test_no_table_hides_a_sentence_of_another():
    tables = (getattr(module, "SENTENCES", {}) for module in vars(wording).values())
    assert not [kind for table in tables for kind, sentence in table.items() if SENTENCES[kind] is not sentence]


def test_a_cause_is_worded_inside_its_effect():
    failure = remark("long run failed", remark("child died", process="child 1", status=3))
    assert words(failure) == "it grew in a short run, and its long run failed: child 1 exited with status 3"


def test_a_remark_that_this_release_does_not_know_still_shows_its_facts():
    assert words(remark("moon phase", remark("raised", error="E"), days=3)) == "moon phase; days: 3; cause: E"
    assert words(remark("memory cap", cap="much")) == "memory cap; cap: much"
