"""Tells which files hold tests or doctests."""

import ast
import re
from pathlib import Path

from .forms import decode_source, form_of, parse

_DOCUMENTS = (".rst", ".md", ".txt")
# What these hold is another project's, or takes long, or does things as it is imported.
_NOT_THE_PROJECT = re.compile(
    r"\..*|bench.*|examples?|_?vendor.*|third.?party|subprojects|extern.*|deps|tools|scripts|fuzz.*"
)


def is_named_as_a_test(file_name: str) -> bool:
    return bool(re.fullmatch(r"(tests?_.*|.*_tests?|tests?)\.py", file_name))


def only_defines_tests(source: bytes) -> bool:
    """Whether a file has tests and leaves them to a test runner. People name their scripts `test_leak.py` too."""
    module, names = parse(source), set(re.findall(r"(?m)^[ \t]*(?:async )?def (test\w*)", decode_source(source)))
    if not names or form_of(source, module) != "script":
        return False
    return module is None or not any(isinstance(node, ast.Name) and node.id in names for node in ast.walk(module))


def files_with_tests(project: Path) -> list[str]:
    """The files that are named as tests, and then the documents and the modules of packages that have examples."""
    paths = (path.relative_to(project) for path in sorted(project.rglob("*.*")) if path.is_file())
    own = [path for path in paths if not any(map(_NOT_THE_PROJECT.fullmatch, path.parts[:-1]))]
    tests = [path for path in own if is_named_as_a_test(path.name)]

    def has_examples(path: Path) -> bool:
        is_module = path.suffix == ".py" and (project / path.with_name("__init__.py")).exists()
        may_have = (is_module and path.name != "__main__.py") or path.suffix in _DOCUMENTS
        return may_have and bool(re.search(rb"(?m)^\s*>>> ", (project / path).read_bytes()))

    return [str(path) for path in dict.fromkeys([*tests, *filter(has_examples, own)])]
