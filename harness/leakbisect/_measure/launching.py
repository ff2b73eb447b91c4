"""Turns a job and its environment into a `Launch`, which is mostly a matter of environment variables.

A user's program inherits an allow-list of the shell's: those that shape how it runs and hold no secret. They must not
let another copy of a package, on PYTHONPATH or beside the script, shadow the one under test. All releases would then
look alike, so `ShadowingCheck` also verifies what the run imported.
"""

import contextlib
import functools
import glob
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from .._envs.build import inventory
from .._envs.build.inventory import site_folders
from .._envs.build.recipe import Environment, name_of
from .._envs.build.storage import READY
from .._errors import InputError
from .._model.remark import Remark, remark
from .._privacy import may_be_secret
from .._sandbox.launch import ALWAYS_INHERITED, Launch, machine_variables
from .job import Job
from .redaction import scrubbed_for

DEVICES = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
"""A program gets these from the machine that it runs on. On a cluster's node, Ray has set them."""
_ALLOWED = """
    PYTHON* LC_* LD_* DYLD_* GLIBC_TUNABLES MALLOC_* *MALLOC_CONF MIMALLOC_* TCMALLOC_*
    *_THREADS OMP_* GOMP_* KMP_* MKL_* OPENBLAS_* BLIS_* NUMEXPR_* RAYON_*
    CUDA_* CUDNN_* CUBLAS_* CUPY_* NCCL_* NVIDIA_* HIP_* HSA_* ROCM_* ROCR_* TRITON_* GLOO_* *_VISIBLE_DEVICES
    TORCH* PYTORCH_* TF_* XLA_* JAX_* KERAS_* ONEDNN_* DNNL_* ACCELERATE_* HF_* TRANSFORMERS_* TOKENIZERS_* VLLM_*
    NUMPY_* NPY_* NUMBA_* PANDAS_* POLARS_* ARROW_* HDF5_* DASK_* JOBLIB_* LOKY_* RAY_* GRPC_* PROTOCOL_BUFFERS_*
    MUJOCO_* PYOPENGL_* SDL_* WANDB_MODE WANDB_DISABLED
    DJANGO_SETTINGS_MODULE FLASK_APP FLASK_DEBUG WEB_CONCURRENCY GUNICORN_CMD_ARGS UVICORN_* CELERY_*
    *_CACHE *_CACHE_DIR XDG_CACHE_HOME SENTENCE_TRANSFORMERS_HOME NLTK_DATA SCIKIT_LEARN_DATA TFDS_DATA_DIR
"""
_ALLOWED_WITH_NETWORK = """
    HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy
    SSL_CERT_FILE SSL_CERT_DIR *_CA_BUNDLE *_CA_CERTS GRPC_DEFAULT_SSL_ROOTS_FILE_PATH
"""
# Exceptions: Terraform's, our own and the installers', the address of the user's cluster, an interactive prompt that
# would never end, and what leaves a fresh environment without bytecode, whose compiling hides a leak.
_DENIED = """
    TF_VAR_* TF_CLI_* LEAKBISECT_* UV_* PIP_* RAY_ADDRESS PYTHONINSPECT PYTHONDONTWRITEBYTECODE PYTHONPYCACHEPREFIX
"""
# No program misses these, so a hint about withheld variables leaves them out.
_NOT_WORTH_NAMING = """
    _* PATH HOME TMPDIR PWD OLDPWD SHELL SHLVL TERM* COLORTERM *_COLOR LS_COLORS LESS* PAGER EDITOR VISUAL MAIL PS1
    HOSTNAME HIST* SSH_* XDG_* DBUS_* VIRTUAL_ENV* CONDA_* PYENV_* PYTEST_* MPLBACKEND COLUMNS LINES
"""
# They would make one interpreter use another's library, or the packages in the home folder.
_PYTHON_LOCATIONS = ("PYTHONHOME", "PYTHONEXECUTABLE", "PYTHONPLATLIBDIR", "PYTHONUSERBASE")
_LIBRARY_PATHS = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
_IN_SITE_PACKAGES = re.compile(r"/(site|dist)-packages(/|$)")


def launch_for(job: Job, environment: Environment) -> Launch:
    variables, _ = _variables_in(job, environment)
    search_path = environment.python.parent, environment.prefix / "bin"
    return Launch(environment.python, search_path, tuple(variables.items()), environment.folder)


def variables_for(job: Job) -> dict[str, str]:
    """The job's variables, besides those that every workload gets."""
    devices = machine_variables(DEVICES if job.limits.is_program else ())
    return dict(job.inherited) | devices | dict(job.variables)


def _variables_in(job: Job, environment: Environment) -> tuple[dict[str, str], list[Remark]]:
    """The job's variables in an environment, and notes on what had to be changed."""
    # A case can name its environment's folder as {prefix}.
    expanded = {name: value.replace("{prefix}", str(environment.prefix)) for name, value in job.variables}
    variables = variables_for(job) | expanded
    if job.workload.form == "command" and (_python_root(environment) / "pyvenv.cfg").exists():
        variables.setdefault("VIRTUAL_ENV", str(_python_root(environment)))  # for launchers such as Poetry
    if modules := _preferred_modules(job, environment):
        variables["_LEAKBISECT_INSTALLED"] = " ".join(sorted(modules))
    if _must_prevent_shadowing(job, environment):
        return without_shadowing(variables, environment, job.workload.cwd)
    return {**_interpreter_libraries(environment), **variables}, []


def _python_root(environment: Environment) -> Path:
    """The folder that holds the environment's `bin/python` and its site-packages."""
    return environment.python.parents[1]


def _interpreter_libraries(environment: Environment) -> dict[str, str]:
    """The library path to libpython, if the interpreter is the one that runs us. Even a case gets it."""
    if environment.python.resolve() != Path(sys.executable).resolve():
        return {}
    folders = {name: list(filter(_has_libpython, _path_entries(os.environ, name))) for name in _LIBRARY_PATHS}
    return {name: os.pathsep.join(found) for name, found in folders.items() if found}


# Inheriting from the shell


@functools.cache
def _regex(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns.replace("*", ".*").split()), re.DOTALL)


def _matches(name: str, patterns: str) -> bool:
    """Whether a name fits any of the patterns. `fnmatch` would compile each on its own, which is slow."""
    return bool(_regex(patterns).fullmatch(name))


def _is_allowed(name: str, has_network: bool) -> bool:
    return has_network if _matches(name, _ALLOWED_WITH_NETWORK) else _matches(name, _ALLOWED)


def inherited_variables(shell: Mapping[str, str], has_network: bool, for_a_cluster: bool) -> dict[str, str]:
    """The variables to pass on. A cluster's node has its own paths and devices, and our RAY_* are not for it."""
    return {
        name: value
        for name, value in sorted(shell.items())
        if _is_allowed(name, has_network) and not _matches(name, _DENIED) and not may_be_secret(name, value)
        if name not in ALWAYS_INHERITED
        if not (for_a_cluster and (os.sep in value or name in DEVICES or _matches(name, "*PATH RAY_*")))
    }


def withheld_variables(shell: Mapping[str, str], given: Iterable[str]) -> tuple[str, ...]:
    """The names of the shell's variables that a workload does not get, if it gets only those `given`."""
    names = sorted(shell.keys() - {*given, *ALWAYS_INHERITED})
    return tuple(name for name in names if name.isidentifier() and not _matches(name, _NOT_WORTH_NAMING + _DENIED))


def variables_named_in(names: Iterable[str], texts: Iterable[str], as_code: bool) -> list[str]:
    """The names that occur in the texts: as words, or `as_code` in quotes or after a dollar sign."""
    pattern = r"""(?:["']|\$\{?)(\w+)(?![\w ])|\$(\w+)""" if as_code else r"(\w+)"
    words = {found[1] or found[2] for text in texts for found in re.finditer(pattern, text)}
    return [name for name in names if name in words]


# Shadowing


def _importable_names(folders: Iterable[str | Path]) -> set[str]:
    names: set[str] = set()
    for folder in folders:
        with contextlib.suppress(OSError):
            entries = os.listdir(folder)
            names |= {name.partition(".")[0] for name in entries if "." not in name or name.endswith((".py", ".so"))}
    return names - {"__pycache__", "sitecustomize"}


def _path_entries(variables: Mapping[str, str], name: str) -> list[str]:
    return variables[name].split(os.pathsep) if variables.get(name) else []


def _has_libpython(folder: str) -> bool:
    return bool(glob.glob(f"{glob.escape(folder)}/libpython3*"))


def without_shadowing(
    variables: Mapping[str, str], environment: Environment, cwd: Path
) -> tuple[dict[str, str], list[Remark]]:
    """Rewrites the path variables that would shadow installed packages. Also returns notes on the changes."""
    changed = {name: value for name, value in variables.items() if name not in _PYTHON_LOCATIONS}
    notes = []
    installed, entries = (
        _importable_names(site_folders(_python_root(environment))),
        _path_entries(variables, "PYTHONPATH"),
    )
    hidden = {entry: installed & _importable_names([cwd / entry]) for entry in entries}
    # The agent puts these after site-packages. An archive goes there too, without a look at what it holds.
    if late := [entry for entry in entries if hidden[entry] or (cwd / entry).is_file()]:
        changed["PYTHONPATH"] = os.pathsep.join(entry or "." for entry in entries if entry not in late)
        changed["_LEAKBISECT_LATE_PATH"] = os.pathsep.join(os.path.normpath(cwd / entry) for entry in late)
    if modules := sorted(set().union(*hidden.values())):
        notes.append(remark("path moved back", modules=modules))
    for name in variables.keys() & _LIBRARY_PATHS:
        entries = _path_entries(variables, name)
        own = f"{_python_root(environment)}/"
        kept = [entry for entry in entries if not _IN_SITE_PACKAGES.search(entry) or entry.startswith(own)]
        if kept != entries:
            notes.append(remark("libraries left out", variable=name))
        # A folder with a libpython is another environment's, so this environment's libraries must come first.
        if any(map(_has_libpython, kept)):
            kept.insert(0, str(environment.python.resolve().parents[1] / "lib"))
        changed[name] = os.pathsep.join(kept)
    return changed, notes


def _must_prevent_shadowing(job: Job, environment: Environment) -> bool:
    """False for a case, and for the user's own environment when it is measured alone, which is left as it is."""
    return job.limits.is_program and bool(environment.folder or job.limits.is_compared)


def _preferred_modules(job: Job, environment: Environment) -> set[str]:
    """The modules that tests get from the environment, though their project's folder may have the source of them."""
    if job.workload.form not in ("test", "suite") or not _must_prevent_shadowing(job, environment):
        return set()
    installed = inventory.by_package(environment)
    local = (package.name for package in environment.contents.packages if package.source == "local")
    asked_for = {*map(name_of, job.recipe.requirements), *local}
    return {module for package in asked_for for module in installed.get(package, ())}


class ShadowingCheck:
    """Checks that a run imported the installed packages, and left them alone. Create it before the run."""

    def __init__(self, job: Job, environment: Environment) -> None:
        self._job, self._environment = job, environment
        self._sites = site_folders(_python_root(environment))
        self._installed = self._installed_distributions()
        shadowed, preferred = (
            inventory.shadowed_by(job.workload.folder, environment),
            _preferred_modules(job, environment),
        )
        self._shadowed = {package: module for package, module in shadowed.items() if module not in preferred}
        if job.bisected in self._shadowed:
            raise InputError(
                f"the script's folder has its own `{self._shadowed[job.bisected]}`, which is imported in place of the "
                f"installed {job.bisected}. Move the script to another folder, or rename that module."
            )

    def _installed_distributions(self) -> set[str]:
        return {name for site in self._sites for name in glob.glob("*.*-info", root_dir=site)}

    @property
    def variables(self) -> tuple[tuple[str, str], ...]:
        """The variables that make each agent report the modules which it imported from elsewhere."""
        environment = self._environment
        if not _must_prevent_shadowing(self._job, environment):
            return ()
        entries = (entry for site in self._sites for entry in os.listdir(site))
        names = {name for entry in entries if (name := entry.partition(".")[0]).isidentifier()}
        names -= {*sys.stdlib_module_names, "sitecustomize", "test", "tests", "docs", "examples", "conftest"}
        prefixes = (_python_root(environment), environment.prefix)
        roots = {f"{folder}/" for prefix in prefixes for folder in (prefix, prefix.resolve())}
        return ("_LEAKBISECT_MODULES", " ".join(sorted(names))), ("_LEAKBISECT_ROOTS", os.pathsep.join(roots))

    def notes(self, foreign_modules: Mapping[str, str]) -> Iterator[Remark]:
        """Call this after the run. Raises InputError if the run did not test what it was meant to."""
        job, folder = self._job, self._environment.folder
        if folder and self._installed_distributions() != self._installed:
            (folder / READY).unlink(missing_ok=True)
            raise InputError(
                "the workload installed packages into the environment under test, in place of those to be measured. "
                "Take `pip install` out of it, and name what it needs with --with or -r."
            )
        yield from (remark("hidden package", package=name, module=module) for name, module in self._shadowed.items())
        if foreign_modules:
            yield from self._notes_on_imports(foreign_modules)
        yield from _variables_in(job, self._environment)[1]

    def _notes_on_imports(self, foreign_modules: Mapping[str, str]) -> Iterator[Remark]:
        """`foreign_modules` has the path of each module that the run imported from outside the environment."""
        job = self._job
        for package, names in inventory.by_package(self._environment).items():
            if not (module := min(names & foreign_modules.keys(), default=None)):
                continue
            if package in self._shadowed and "-packages/" not in foreign_modules[module]:  # noted already
                continue
            path = scrubbed_for(job, foreign_modules[module])
            if package == job.bisected:
                raise InputError(
                    f"the workload imports `{module}` from {path}, in place of the {package} under test. Take that "
                    "folder off its import path, or let it start `python` and not another environment's."
                )
            yield remark("imported from elsewhere", package=package, path=path)
