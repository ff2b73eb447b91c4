"""A workload is the program being measured: how it is started, and which files it is made of.

Both are inferred from its source, by forms.py and inputs.py. suites.py tells which files hold tests.
"""

import contextlib
import os
from binascii import crc32
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urlsplit

from .. import _cache
from .._errors import LeakbisectError
from .._model.meters import Unit
from .._parsing import parse_python, refusing_depth
from .forms import Form, decode_source, form_of, has_main_block, parse, read_script
from .inputs import CODE_SUFFIXES, code_named_by, file_fingerprint, input_files, notebook_code

_STEPPED_FORMS: tuple[Form, ...] = ("step", "async step", "run", "test", "suite")
_PYTEST_SETTINGS = ("pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg")


@dataclass(frozen=True)
class Traffic:
    """The client that sends a server its requests. Given a driver script, the URL only tells when the server is up."""

    url: str = ""
    driver: Path | None = None
    form: Form = "step"
    """The form of the driver script."""

    @property
    def port(self) -> int:
        parts = urlsplit(self.url)
        return parts.port or {"http": 80, "https": 443}[parts.scheme]


@dataclass(frozen=True)
class Workload:
    name: str
    script: Path | None
    """The script or the notebook. A module, a command and a test have an `entry` instead."""
    cwd: Path
    arguments: tuple[str, ...]
    form: Form
    entry: str = ""
    """The module's name, the program, or the test as pytest names it."""
    client: Traffic | None = None
    fingerprint: str = ""
    """A digest of its files and their location, for the cache key."""
    source: str = ""
    """The text of the first of `own_files`."""
    own_files: tuple[Path, ...] = ()
    """The user's files that execution starts from."""
    neighbours: tuple[str, ...] = ()
    """The files below its folder that it uses, besides `script`, by relative path."""
    code: tuple[tuple[Path, str], ...] = field(default=(), compare=False)
    """The fingerprint of each of its modules at load time. Data files are left out, since logs change constantly."""
    tests: tuple[str, ...] = ()
    """What pytest gets in place of `entry`: the paths of a suite, or the ids of some tests that it was seen to have."""

    @property
    def selected(self) -> list[str]:
        return [test for test in self.tests if "::" in test]

    @property
    def folder(self) -> Path:
        return self.script.parent if self.script else self.cwd

    @property
    def unit(self) -> Unit:
        return "step" if self.client or self.form in _STEPPED_FORMS else "second"

    @property
    def words(self) -> tuple[str, ...]:
        """The arguments for the agent's runner, which come after the form on its command line."""
        if self.tests:
            # An id can be too long for a command line, or hold what pytest would misread there.
            checksums = ",".join(f"{crc32(ascii(test).encode()):x}" for test in self.selected)
            paths = dict.fromkeys(test.partition("::")[0] for test in self.tests)
            return (*[f"--only={checksums}"] * bool(checksums), *paths, *self.arguments)
        client = self.client
        options = (f"--url={client.url}", f"--form={client.form}", f"--driver={client.driver or ''}") if client else ()
        return (*options, str(self.script or self.entry), *self.arguments)

    @property
    def skips_main_block(self) -> bool:
        return bool(self.script) and self.form in _STEPPED_FORMS and has_main_block(parse(self.source.encode()))

    def parts(self) -> set[Path]:
        """Find the files that it is made of, as far as its source and arguments name them."""
        words = list(self.arguments)
        if self.entry:  # as in `tests/test_a.py::test_b` and `shop.wsgi:application`
            words += [self.entry.partition("::")[0], *(word.partition(":")[0] for word in self.arguments)]
        if self.form in ("test", "suite"):
            words += [*_PYTEST_SETTINGS, *dict.fromkeys(test.partition("::")[0] for test in self.tests)]
        return input_files(self.own_files, self.folder, self.cwd, words)

    def selecting(self, *tests: str) -> "Workload":
        """The same files, for only these tests of theirs."""
        entry = tests[0] if self.form == "test" else self.entry
        return replace(self, entry=entry, tests=tests, fingerprint=_cache.digest([self.fingerprint, tests]))

    def check_unchanged(self) -> None:
        """Raise if the code was edited, since that would pass for a difference between two environments."""
        if changed := next((path for path, identity in self.code if file_fingerprint(path) != identity), None):
            raise LeakbisectError(
                f"{os.path.relpath(changed, self.cwd)} changed while the script was being measured. Run the command "
                "again, or undo the change to go on from the probes that had finished."
            )


def _with_fingerprint(workload: Workload, own_files: tuple[Path, ...], source: str) -> Workload:
    driver = workload.client.driver if workload.client else None
    workload = replace(workload, own_files=(*own_files, *filter(None, [driver])), source=source)
    parts = {path: file_fingerprint(path) for path in sorted(workload.parts())}
    files = {os.path.relpath(path, workload.folder): identity for path, identity in parts.items()}
    own_name = workload.script and workload.script.name
    return replace(
        workload,
        # The location counts too, since a copy elsewhere opens other files under the names that it computes.
        fingerprint=_cache.digest([files, workload.script, workload.cwd, workload.entry, workload.client]),
        neighbours=tuple(sorted(path for path in files if path != own_name and not path.startswith(os.pardir))),
        code=tuple(
            (p, identity) for p, identity in parts.items() if p in workload.own_files or p.suffix in CODE_SUFFIXES
        ),
    )


def load_workload(
    name: str, script: Path, cwd: Path, arguments: tuple[str, ...], client: Traffic | None = None
) -> Workload:
    """Load a script or a notebook. A notebook runs in its own folder, as in Jupyter."""
    script = script.resolve()
    if script.suffix == ".ipynb":
        notebook = Workload(name, script, script.parent, arguments, "notebook", client=client)
        return _with_fingerprint(notebook, (script,), notebook_code(script))
    source = read_script(script)
    with refusing_depth(script), contextlib.suppress(SyntaxError, ValueError):  # another Python may know that syntax
        parse_python(source)
    form = "script" if client else form_of(source, parse(source))
    workload = Workload(name, script, cwd.resolve(), arguments, form, client=client)
    return _with_fingerprint(workload, (script,), decode_source(source))


def load_entry(
    name: str, form: Form, entry: str, cwd: Path, arguments: tuple[str, ...], client: Traffic | None = None
) -> Workload:
    """Load a module, a command or a test."""
    cwd = cwd.resolve()
    if form == "test":
        path = Path(os.path.normpath(cwd / entry.partition("::")[0]))
        own_files = (path, *_conftests(path))
    else:
        own_files = code_named_by([entry, *arguments], cwd)
    source = decode_source(read_script(own_files[0])) if own_files else ""
    return _with_fingerprint(Workload(name, None, cwd, arguments, form, entry, client), own_files, source)


def load_suite(name: str, paths: tuple[str, ...], cwd: Path, arguments: tuple[str, ...]) -> Workload:
    """Load the folders and files of tests. Which tests they hold is known only once pytest has collected them."""
    cwd = cwd.resolve()
    conftests = dict.fromkeys(found for path in paths for found in _conftests(Path(os.path.normpath(cwd / path))))
    suite = Workload(name, None, cwd, arguments, "suite", paths[0], tests=paths)
    return _with_fingerprint(suite, tuple(conftests), "").selecting(*paths)


def _conftests(path: Path) -> list[Path]:
    return [found for folder in (path, *path.parents) if (found := folder / "conftest.py").is_file()]
