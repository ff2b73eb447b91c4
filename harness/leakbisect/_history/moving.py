"""Moves a workload from the user's work tree into the checkout of a commit."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from .._errors import BuildError
from .._workload import Workload, load_entry, load_workload
from .work_tree import is_environment


@dataclass(frozen=True)
class Removal:
    top: Path
    checkout: Path
    cwd: Path
    """Where the user is, which relative paths start from."""

    def path(self, path: Path) -> Path:
        """Environments stay where they are."""
        real = Path(os.path.realpath(path.parent), path.name) if os.path.isfile(path) else Path(os.path.realpath(path))
        if not real.is_relative_to(self.top):
            return path
        inner = real.relative_to(self.top)
        return path if any(map(is_environment, [real, *real.parents][: len(inner.parts)])) else self.checkout / inner

    def _word(self, word: str) -> str:
        if not os.path.isabs(word):
            # It keeps its meaning, unless it leads into the repository or out of it.
            steps = (Path(os.path.normpath(self.cwd / start)) for start in [Path(word), *Path(word).parents])
            is_inside = self.cwd.is_relative_to(self.top)
            if all(step.is_relative_to(self.top) == is_inside for step in steps):
                return word
            if not os.path.exists((self.cwd / word).parent if os.sep in word else self.cwd / word):
                return word
        original = Path(os.path.normpath(self.cwd / word))
        moved = self.path(original)
        return word if moved == original and os.path.isabs(word) else str(moved) + "/" * word.endswith("/")

    def text(self, text: str) -> str:
        """With the paths in an argument or a variable, as in `--config=/a/b`, `/a:/b` or the words after `sh -c`."""
        if "://" in text:
            return text
        if os.path.exists(self.cwd / text) and text:
            return self._word(text)
        text = text.replace(f"{self.top}/", "\0") if re.search(r"\s", str(self.top)) else text
        moved = re.sub(r"""[^\s=:,;'"\0]+""", lambda match: self._word(match[0]), text)
        return moved.replace("\0", f"{self.checkout}/")

    def _program(self, program: str) -> str:
        """A program of the user's environment would run today's code, so that of the commit's takes its place."""
        path = self.cwd / program
        return path.name if os.sep in program and is_environment(path.parent.parent) else program

    def workload(self, workload: Workload) -> Workload:
        """Raises BuildError where the checkout does not have it."""
        cwd, client = self.path(workload.cwd), workload.client
        for needed in [*workload.own_files[:1], *([client.driver] if client and client.driver else [])]:
            if not self.path(needed).is_file():
                raise BuildError(f"it has no {needed.name}")
        if cwd != workload.cwd:
            cwd.mkdir(parents=True, exist_ok=True)
        if client and client.driver:
            client = replace(client, driver=self.path(client.driver))
        arguments = tuple(map(self.text, workload.arguments))
        if workload.script:
            moved = load_workload(workload.name, self.path(workload.script), cwd, arguments, client)
            return replace(moved, form=workload.form)
        entry = self._program(workload.entry) if workload.form == "command" else workload.entry
        if workload.form != "module" and (os.sep in entry or "::" in entry):
            file, separator, test = entry.partition("::")
            entry = self._word(file) + separator + test
        return load_entry(workload.name, workload.form, entry, cwd, arguments, client)
