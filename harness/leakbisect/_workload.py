"""A script to measure: its form, and a fingerprint of everything that it is made of."""

import hashlib
import os
from dataclasses import dataclass, field
from pathlib import Path

from . import _cache
from ._errors import InputError, LeakbisectError
from ._forms import Form, form_of, has_main_block
from ._inputs import CODE, parse, parts_of, text_of
from ._model.meters import Unit

_LARGEST_HASHED = 1 << 20


@dataclass(frozen=True)
class Workload:
    name: str
    script: Path
    cwd: Path
    arguments: tuple[str, ...]
    form: Form
    fingerprint: str
    source: str
    neighbours: tuple[str, ...] = ()
    """The other files below its folder that it uses, by relative path."""
    code: tuple[tuple[Path, str], ...] = field(default=(), compare=False)
    """Its modules as they were when it was fingerprinted. Data is left out, since logs change all the time."""

    @property
    def unit(self) -> Unit:
        return "second" if self.form == "script" else "step"

    @property
    def words(self) -> tuple[str, ...]:
        """What the runner is given after the form."""
        return (str(self.script), *self.arguments)

    @property
    def skips_main_block(self) -> bool:
        return self.form != "script" and has_main_block(parse(self.source.encode()))

    def check_unchanged(self) -> None:
        """An edit between two probes would pass for a difference between their environments."""
        if changed := next((path for path, identity in self.code if identify(path) != identity), None):
            raise LeakbisectError(
                f"{os.path.relpath(changed, self.cwd)} changed while the script was being measured. Run the command "
                "again, or undo the change to go on from the probes that had finished."
            )


def load_workload(name: str, script: Path, cwd: Path, arguments: tuple[str, ...]) -> Workload:
    script, cwd = script.resolve(), cwd.resolve()
    try:
        source = script.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the script {script}: {error.strerror}. Check its path.") from error
    parts = {path: identify(path) for path in sorted(parts_of(script, cwd, arguments))}
    files = {os.path.relpath(path, script.parent): identity for path, identity in parts.items()}
    neighbours = tuple(sorted(path for path in files if path != script.name and not path.startswith(os.pardir)))
    code = tuple((path, identity) for path, identity in parts.items() if path == script or path.suffix in CODE)
    form = form_of(source, parse(source))
    # With its place, since a copy elsewhere opens other files under the names that it computes.
    fingerprint = _cache.digest([files, script, cwd])
    return Workload(name, script, cwd, arguments, form, fingerprint, text_of(source), neighbours, code)


def identify(path: Path, by_content: bool = True) -> str:
    try:
        facts = path.stat()
        if facts.st_size > _LARGEST_HASHED or not by_content:
            return f"{facts.st_size} {facts.st_mtime_ns}"
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError:
        return "unreadable"
