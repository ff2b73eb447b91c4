"""The harness's own source, for the tests of its structure."""

import ast

from .user import ROOT

PACKAGE = ROOT / "harness/leakbisect"


def modules():
    """Each file's path inside the package, and its syntax tree."""
    return {path.relative_to(PACKAGE): ast.parse(path.read_bytes()) for path in sorted(PACKAGE.rglob("*.py"))}
