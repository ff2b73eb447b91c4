"""The job done by hand: one nox session on uv for each numpy release, and a threshold on the tree's RSS."""

import json
import os
from pathlib import Path

import nox
from packaging.specifiers import SpecifierSet

HERE = Path(__file__).resolve().parent
WORKLOAD = HERE.parents[1] / "cases" / "pipe_pickle.py"
# The releases of 1.14 to 1.21 that have wheels for Python 3.7.
PATCHES = {14: (5, 6), 15: (0, 4), 16: (0, 6), 17: (0, 5), 18: (0, 5), 19: (0, 5), 20: (0, 3), 21: (0, 6)}
RELEASES = [f"1.{minor}.{patch}" for minor, (first, last) in PATCHES.items() for patch in range(first, last + 1)]


@nox.session(python="3.7", venv_backend="uv")
@nox.parametrize("numpy", list(SpecifierSet(os.environ.get("NUMPY_RANGE", "")).filter(RELEASES)))
def leak(session: nox.Session, numpy: str) -> None:
    session.install("--only-binary=:all:", f"numpy=={numpy}")
    output = session.run("python", str(HERE / "detect.py"), "rss-slope", str(WORKLOAD), silent=True)
    result = json.loads(str(output).rpartition("RESULT")[2])
    print(f"numpy {numpy}: {'leak' if result['leak'] else 'clean'}, {result['rate']:.0f} B/step", flush=True)
