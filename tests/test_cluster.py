"""Ray looks for outside addresses, so its tests run where there are none, and nothing of theirs outlives them."""

import subprocess
import sys

from support.machine import needs_namespaces, scratch_folder
from support.user import ROOT

ALONE = ("unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child")


@needs_namespaces
def test_on_a_real_cluster(monkeypatch):
    with scratch_folder() as folder:
        monkeypatch.setenv("TMPDIR", str(folder))
        monkeypatch.setenv("RAY_TMPDIR", str(folder))
        command = [*ALONE, sys.executable, "-m", "pytest", "-pno:cacheprovider", "tests/on_a_cluster.py"]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
