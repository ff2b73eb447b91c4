"""Real git repositories, made by the tests."""

import os
import subprocess

from leakbisect._history.repository import Repository


class Project:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.git("init", "--initial-branch=main")

    def git(self, *words):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        variables = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        done = subprocess.run(
            ["git", *identity, *words], cwd=self.folder, env=variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, subject, files=None, tag=None):
        for name, text in (files or {}).items():
            (self.folder / name).write_text(text)
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "-m", subject)
        if tag:
            self.git("tag", "--annotate", "-m", tag, tag)
        return self.git("rev-parse", "HEAD")

    def merge(self, branch):
        self.git("switch", "main")
        self.git("merge", "--no-ff", "-m", f"Merge {branch}", branch)
        return self.git("rev-parse", "HEAD")

    def fetched(self):
        repository = Repository(str(self.folder))
        repository.update()
        return repository

    def holds(self, *names):
        """A test of commits: whether they have all these files; untestable while they have `broken`."""

        def test(commit):
            files = set(self.git("ls-tree", "--name-only", commit).split())
            return None if "broken" in files else files >= set(names)

        return test
