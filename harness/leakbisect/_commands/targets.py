"""What to measure: a case, a script, a notebook, a test, a module or a command.

`find_target` interprets the user's words, `workload_of` reads the code, and `describe_workload` says what a finding
records of it. `jobs.py` adds the environment and the limits.
"""

import ast
import contextlib
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from .._corpus.cases import Bisect, Case, Corpus, NamedEnvironment, load_corpus, nearest
from .._envs.build.interpreters import active_interpreter
from .._envs.build.recipe import name_of
from .._errors import InputError, unknown_target
from .._measure.job import Job
from .._measure.redaction import redacted_start
from .._model.findings import Start, WorkloadInfo
from .._privacy import Redactor, string_literals, without_surrogates
from .._workload import Traffic, Workload, load_entry, load_suite, load_workload
from .._workload.forms import Form, decode_source, form_of, parse, read_script
from .._workload.inputs import (
    COMPUTED_IMPORTS,
    EXTENDS_SYS_PATH,
    code_named_by,
    first_line,
    is_shell_script,
    without_magics,
)
from .._workload.suites import is_named_as_a_test, only_defines_tests
from .options import Options

_KINDS_OF_TARGET = (
    "a script, a notebook, a test (FILE::NAME), a folder of tests, a console script, a case, -m MODULE or "
    "--command 'WORDS'"
)
# A table of numbers, or JSON, is valid Python too, but has none of these.
_SIGNS_OF_CODE = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.AsyncFunctionDef, ast.Call, ast.For, ast.While)
_LARGEST_SCRIPT = 4 << 20


class NotAProgram(InputError):
    """A file that cannot be run. It may be a log."""


@dataclass(frozen=True)
class Entry:
    """How a target without a script is started."""

    form: Form
    words: tuple[str, ...]
    """The module, the program or the test, and then all its arguments."""
    is_bare_name: bool = False
    """Whether the program was given as TARGET, where it could also be a misspelt case."""
    folder: Path | None = None
    """Where it runs, if not in the working folder."""
    paths: tuple[str, ...] = ()
    """The folders and files of a suite."""
    is_of_a_suite: bool = False
    """Whether it is a test that pytest has listed, and not one that the user typed."""


@dataclass(frozen=True)
class Target:
    """What to measure. `start` is the path of its script or notebook, or else says how it is started."""

    name: str
    start: Path | Entry
    case: Case | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", without_surrogates(self.name))

    @property
    def is_suite(self) -> bool:
        return isinstance(self.start, Entry) and self.start.form == "suite"

    @property
    def environments(self) -> Mapping[str, NamedEnvironment]:
        """The named environments of its case."""
        return self.case.environments if self.case else {}

    @property
    def bisect_entry(self) -> Bisect | None:
        """The `bisect` entry of its case."""
        return self.case.bisect if self.case else None

    def bisect_entry_for(self, package: str) -> Bisect | None:
        return self.bisect_entry if self.bisect_entry and self.bisect_entry.package == package else None


def case_target(corpus: Corpus, name: str) -> Target:
    return Target(name, corpus.script(name), corpus.cases[name])


def is_program(word: str) -> bool:
    return bool(shutil.which(word) or shutil.which(word, path=active_interpreter().parent))


def _command_target(words: tuple[str, ...], is_bare_name: bool = False) -> Target:
    program = words[0]
    if program.startswith("-"):
        raise InputError(f"there is nothing to measure before the arguments. Give {_KINDS_OF_TARGET}.")
    if variable := re.match(r"(\w+)=", program):
        raise InputError(f"a command runs without a shell, so set {variable[1]} with --setenv.")
    if os.sep not in program and os.path.isfile(program) and not is_program(program):
        program = f"./{program}"
    if os.sep in program and not (os.path.isfile(program) and os.access(program, os.X_OK)):
        if not os.path.isfile(program):
            raise InputError(f"there is no program at {program}. Check its path.")
        starter = "python" if _is_python(Path(program)) else "bash"
        raise InputError(f"{program} is not executable. Start it with: --command {shlex.quote(f'{starter} {program}')}")
    name = os.path.basename(program)
    if script := next((path for word in words[1:] for path in code_named_by([word], Path.cwd())), None):
        name += f" {script.parent.name if script.stem.startswith('__') else script.name}"
    return Target(name, Entry("command", (program, *words[1:]), is_bare_name))


def _module_target(name: str, arguments: tuple[str, ...]) -> Target:
    if name.endswith(".py") or not all(re.fullmatch(r"[\w-]+", part) for part in name.split(".")):
        meant = name.removesuffix(".py").strip("./").replace(os.sep, ".").partition(" ")[0] or "shop.train"
        raise InputError(f"-m takes a module's name, as `python -m` does, such as {meant}.")
    return Target(name, Entry("module", (name, *arguments)))


def _test_target(text: str, arguments: tuple[str, ...]) -> Target:
    file, _, test = text.partition("::")
    if not (os.path.isfile(file) and file.endswith((".py", ".rst", ".txt")) and test):
        raise InputError(f"there is no test at {text}. Name one as pytest does, like tests/test_x.py::test_y.")
    return Target(name_of_test(text, Path(file).read_text(errors="replace")), Entry("test", (text, *arguments)))


def name_of_test(test_id: str, source: str, is_public: bool = False) -> str:
    file, _, test = test_id.partition("::")
    return (
        f"{os.path.basename(file)}::{test if is_public else Redactor([Path.cwd()], string_literals(source)).test(test)}"
    )


def _is_suite(path: Path, options: Options) -> bool:
    """Whether it is a file of tests, or a folder with some. Names decide, as they do for pytest."""
    if os.path.isdir(path):
        return any(is_named_as_a_test(name) for _, _, names in os.walk(path) for name in names)
    is_named = os.path.isfile(path) and is_named_as_a_test(path.name)
    return is_named and not options.as_script and only_defines_tests(read_script(path))


def _is_python(path: Path) -> bool:
    if path.suffix.lower() in (".py", ".pyw"):
        return True
    if (line := first_line(path)).startswith(b"#!"):
        return bool(re.search(rb"python|pypy|uv run", line))
    if is_shell_script(path) or not os.access(path, os.R_OK) or path.stat().st_size > _LARGEST_SCRIPT:
        return False
    module = parse(path.read_bytes())
    return module is not None and any(isinstance(node, _SIGNS_OF_CODE) for node in ast.walk(module))


def _file_target(path: Path, arguments: tuple[str, ...]) -> Target:
    if path.suffix == ".ipynb" or _is_python(path):
        return Target(path.name, path)
    is_runnable = first_line(path).startswith((b"#!", b"\x7fELF"))
    if is_runnable and os.access(path, os.X_OK):
        return _command_target((os.path.join(".", path), *arguments))
    if is_shell_script(path):
        command = shlex.quote(shlex.join(["bash", str(path)]))
        raise InputError(f"{path} is a shell script, not Python. Start it with: --command {command}")
    raise NotAProgram(
        f"{path} is not Python, so it is not run. If it is a log of memory, use: leakbisect judge "
        f"{shlex.quote(str(path))}\nOtherwise give {_KINDS_OF_TARGET}."
    )


def _named_target(text: str, options: Options) -> Target:
    path, arguments = Path(text), options.arguments
    if text and _is_suite(path, options):
        return Target(path.resolve().name, Entry("suite", (text, *arguments), paths=(text,)))
    if os.path.isfile(path):
        return _file_target(path, arguments)
    if "::" in text:
        return _test_target(text, arguments)
    if len(words := text.split()) > 1 and is_program(words[0]):
        raise InputError(f"{text!r} is a command. Give it as --command {shlex.quote(text)}.")
    if os.sep in text or path.suffix in (".py", ".ipynb", ".sh") or text in ("", ".", ".."):
        raise InputError(
            f"there is no script at {text}. Give the path of a Python file or of a folder of tests, -m for a package, "
            "or a case from `leakbisect list`."
        )
    corpus = load_corpus()
    for name in (text, text.lower().replace("_", "-")):
        if name in corpus.cases:
            return case_target(corpus, name)
    suggestion = nearest(text.replace("_", "-"), list(corpus.cases))
    # It may be a console script of an environment that is not built yet.
    may_be_installed = (options.requirements or options.requirement_files or options.env) and not suggestion
    if not (is_program(text) or may_be_installed or text in map(name_of, options.requirements)):
        raise unknown_target(text, suggestion)
    return _command_target((text, *arguments), is_bare_name=True)


def find_target(text: str | None, options: Options | None = None) -> Target:
    """The target that the user names: with TARGET (`text`), -m or --command, or else with the words after `--`."""
    options = options or Options()
    ways = {text: text, "-m": options.module, "--command": options.command or None}
    if len(given := [way for way, value in ways.items() if value is not None]) > 1:
        raise InputError(f"{given[0]} and {given[1]} both say what to measure. Give one; its arguments go after `--`.")
    if options.module is not None:
        return _module_target(options.module, options.arguments)
    if text is not None:
        return _named_target(text, options)
    if not (words := (*options.command, *options.arguments)):
        raise InputError(f"there is nothing to measure. Give {_KINDS_OF_TARGET}.")
    return _command_target(words)


def find_one_workload(text: str | None, options: Options) -> Target:
    """As `find_target`, for a command that cannot take a whole suite."""
    if (target := find_target(text, options)).is_suite:
        run = shlex.join(["leakbisect", "run", text or ""])
        raise InputError(f"{text} holds many tests. Name one as FILE::NAME; `{run}` tells which of them leak.")
    return target


def _traffic(options: Options) -> Traffic | None:
    """The requests that --url or --driver send to a server."""
    if not options.driver:
        return Traffic(options.url) if options.url else None
    source = read_script(options.driver)
    if (form := form_of(source, parse(source))) == "script":
        raise InputError(
            f"the driver {options.driver} has no function for us to call. Give it a `def step():` that makes one "
            "request, and raises if that fails."
        )
    return Traffic(options.url or "", options.driver.resolve(), form)


def workload_of(target: Target, options: Options, case_arguments: tuple[str, ...] = ()) -> Workload:
    """Reads the target's code. The user's arguments, if there are any, replace `case_arguments`."""
    start, client = target.start, _traffic(options)
    if isinstance(start, Entry):
        if client and start.form in ("test", "suite"):
            raise InputError("a test is repeated, and serves nobody. Leave out --url and --driver, or give the server.")
        folder, entry, arguments = start.folder or Path.cwd(), start.words[0], start.words[1:]
        if target.is_suite:
            return load_suite(target.name, start.paths, folder, arguments)
        if start.is_of_a_suite:  # its file is loaded as such, so that it is the same job wherever it comes from
            return load_entry(target.name, "test", f"{entry.partition('::')[0]}::", folder, arguments).selecting(entry)
        return load_entry(target.name, start.form, entry, folder, arguments, client)
    cwd = start.parent if target.case else Path.cwd()
    workload = load_workload(target.name, start, cwd, options.arguments or case_arguments, client)
    return replace(workload, form="script") if options.as_script and workload.form != "notebook" else workload


# Describing a workload for the results folder

_MAX_MODULES = 40
_MAX_SOURCE_BYTES = 100_000
"""For all published modules together. A larger project is not a reproducer yet."""
_MAX_OTHER_FILES = 20
_FIELDS_FROM_CASE = {
    "title",
    "report",
    "incident",
    "stand_in",
    "finding",
    "cause",
    "fix",
    "advice",
    "topic",
    "found_here",
}


def describe_workload(target: Target, job: Job) -> WorkloadInfo:
    """What a finding says of its workload: its name and sources, and the description of a case."""
    workload = job.workload
    if isinstance(target.start, Path):
        script_name = target.start.name
    else:
        script_name = _published_name(workload, workload.own_files[0]) if workload.source else ""
    sources = {without_surrogates(name): text for name, text in neighbour_sources(workload)}
    info = WorkloadInfo(
        target.name,
        bool(target.case),
        without_surrogates(script_name),
        workload.source,
        neighbour_sources=tuple(sources.items()),
        start=_how_it_starts(job),
    )
    if case := target.case:
        package = case.bisect.package if case.bisect else None
        description = {name: getattr(case, name) for name in _FIELDS_FROM_CASE}
        return replace(info, **description, package=package, library=case.library or package)
    unpublished = [name for name in workload.neighbours if name not in sources and name != info.script_name]
    return replace(info, neighbours=tuple(sorted([*sources, *map(without_surrogates, unpublished[:_MAX_OTHER_FILES])])))


def _how_it_starts(job: Job) -> Start | None:
    workload, client = job.workload, job.workload.client
    if workload.form not in ("module", "command", "test", "suite", "notebook") and not client:
        return None
    driver = _published_name(workload, client.driver) if client and client.driver else ""
    start = redacted_start(job)
    return Start(workload.form, start.entry, start.url, driver)


def _published_name(workload: Workload, path: Path) -> str:
    """A file's path inside the workload's folder. A file from outside that is put at its top."""
    return str(path.relative_to(workload.folder)) if path.is_relative_to(workload.folder) else path.name


def neighbour_sources(workload: Workload) -> tuple[tuple[str, str], ...]:
    """The name and text of each module beside the script that a reproducer needs, nearest first, as far as they fit.

    This is stricter than `Workload.neighbours`: too many files do a fingerprint no harm, but these are published.
    """
    known = [PurePosixPath(name) for name in workload.neighbours if name.endswith(".py")]
    named = {PurePosixPath(word.rpartition("=")[2]) for word in workload.arguments}
    own = {_published_name(workload, path): path for path in workload.own_files}
    script = next(iter(own), "") if workload.source or workload.script else ""
    roots = list(dict.fromkeys(PurePosixPath(name).parent for name in ("", *own)))
    source = without_magics(workload.source) if workload.form == "notebook" else workload.source.encode()
    pending = [*own, *sorted(_files_needed_by(source, PurePosixPath(script or "."), roots, known))]
    pending += (str(path) for path in known if path in named)
    packages = (folder / "__init__.py" for name in own for folder in PurePosixPath(name).parents[:-1])
    pending += (str(path) for path in packages if path in known)
    sources: dict[str, str] = {}
    room = _MAX_SOURCE_BYTES
    for name in pending:  # breadth first: the list grows as modules are read
        path = own.get(name) or workload.folder / name
        with contextlib.suppress(OSError):
            if name not in (script, *sources) and len(sources) < _MAX_MODULES and path.stat().st_size <= room:
                source = path.read_bytes()
                sources[name], room = decode_source(source), room - len(source)
                pending += sorted(_files_needed_by(source, PurePosixPath(name), roots, known))
    return tuple(sources.items())


def _files_needed_by(
    source: bytes, own: PurePosixPath, roots: list[PurePosixPath], known: list[PurePosixPath]
) -> set[str]:
    """The `known` files that a module imports or names. Adds to `roots` the folders that it may put on `sys.path`."""
    if (tree := parse(source)) is None:
        return {str(path) for path in known if path.parts[0].removesuffix(".py").encode() in source}
    words = [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    if EXTENDS_SYS_PATH.search(source):
        folders = {path.parent for path in known}
        roots += (folder for word in words if (folder := own.parent / word.lstrip("/")) in folders)
    paths = [*_imported_files(tree, own, roots), *(folder / word for word in words for folder in (own.parent, *roots))]
    for word in words if COMPUTED_IMPORTS.search(source) else ():
        paths += (path for root in roots for path in _module_files(word, root))
        if word.endswith(".") and word.strip("."):  # the start of a computed name, which any module in there may end
            paths += (path for path in known if path.parent == PurePosixPath(word.replace(".", "/")))
    return set(map(str, set(paths).intersection(known)))


def _imported_files(tree: ast.Module, own: PurePosixPath, roots: list[PurePosixPath]) -> Iterator[PurePosixPath]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix, level = (f"{node.module or ''}.", node.level) if isinstance(node, ast.ImportFrom) else ("", 0)
            for root in list(own.parents)[level - 1 : level] if level else roots:
                yield from (path for alias in node.names for path in _module_files(prefix + alias.name, root))


def _module_files(module: str, root: PurePosixPath) -> Iterator[PurePosixPath]:
    """The files that importing a dotted name may run."""
    for part in filter(None, module.split(".")):
        yield root / f"{part}.py"
        yield (root := root / part) / "__init__.py"
