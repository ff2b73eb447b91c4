"""The second try: the pip and setuptools of the period, for releases that uv refuses."""

import os
import re
import threading
from dataclasses import replace
from datetime import date
from pathlib import Path

from packaging.utils import canonicalize_name

from .._errors import BuildError
from .._model.contents import Contents
from .._model.remark import remark
from .._releases.index import Index
from . import dates, inventory, undated
from .commands import run_installer
from .dated_index import DatedIndex
from .downloads import Downloads
from .interpreters import Interpreter
from .recipe import Recipe, local_requirement
from .uv import Uv
from .uv_conflicts import NoWheel

# 19.3 is the first pip that takes manylinux2014 wheels.
_OLDEST_PIP = date(2019, 10, 20)
_NOT_FOUND = ("No matching distribution", "ResolutionImpossible")


def _seed(uv: Uv, recipe: Recipe, interpreter: Interpreter, folder: Path, downloads: Downloads) -> None:
    day = recipe.as_of and max(recipe.as_of, _OLDEST_PIP)
    pinned = dates.pins(recipe) | ({"pip": recipe.pip} if recipe.pip else {})
    tools = tuple(f"{name}=={pinned[name]}" if name in pinned else name for name in ("pip", *dates.BUILD_TOOLS))
    if day and interpreter.minor >= (3, 9):
        day = dates.tools_date(day, interpreter.minor)
    uv.create(folder, with_system_packages=bool(recipe.conda))
    uv.install(uv.resolve(Recipe(requirements=tools, as_of=day), set()), folder, downloads)


def _explained(error: BuildError, dated: DatedIndex) -> BuildError:
    lacking = set(map(canonicalize_name, re.findall(r"No matching distribution found for ([\w.-]+)", error.output)))
    unbuilt = dated.not_to_build.intersection(lacking)
    return NoWheel(unbuilt, "{}.{}".format(*dated.minor), True, error.output) if unbuilt else error


def build_with_pip(
    recipe: Recipe,
    interpreter: Interpreter,
    index: Index,
    folder: Path,
    work: Path,
    downloads: Downloads,
    cancel: threading.Event,
) -> Contents:
    _seed(Uv(index, interpreter, work, cancel), recipe, interpreter, folder, downloads)
    (work / "in.txt").write_text("\n".join(recipe.requirements) + "\n")
    (work / "constraints.txt").write_text("\n".join(recipe.constraints) + "\n")
    local = [word for p in recipe.local for word in (["-e"] if p.editable else []) + [local_requirement(p)]]
    dated = DatedIndex(index, recipe, interpreter.minor, downloads)
    with dated.serving() as address:
        variables = {
            "PIP_CONFIG_FILE": os.devnull,  # a configured extra index would go around the date
            "PIP_INDEX_URL": address,
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "PIP_NO_CACHE_DIR": "1",
            "PIP_DEFAULT_TIMEOUT": "600",
            "no_proxy": "127.0.0.1",
            "TMPDIR": str(work),
        }
        pip: list[str | Path] = [folder / "bin/python", "-m", "pip", "--quiet"]
        install = [*pip, "install", "--no-compile", "-r", "in.txt", "-c", "constraints.txt", *local]
        for dated.day in dates.candidates(recipe, interpreter.minor, index):
            try:
                run_installer(install, work, variables, cancel, downloads=bool(recipe.by_url))
                break
            except BuildError as error:
                if dated.day is None or not any(sign in error.output for sign in _NOT_FOUND):
                    raise _explained(error, dated) from None
            finally:
                if dated.faults:
                    raise dated.faults[0]
        if recipe.without:
            run_installer([*pip, "uninstall", "--yes", *recipe.without], work, variables, cancel)
    packages = tuple(
        replace(package, hash=f"sha256:{file.sha256}")
        if (file := dated.served.get((package.name, package.version))) and file.sha256
        else package
        for package in inventory.installed(inventory.site_folders(folder))
    )
    version = next(package.version for package in packages if package.name == "pip")
    chosen = (p for p in packages if (p.name, p.version) in dated.served and p.name not in dates.pins(recipe))
    names = undated.not_of_the_day(index, chosen, dated.day) if dated.day else []
    notes = (remark("undated packages", packages=names),) if names else ()
    return Contents(interpreter.version, interpreter.build, packages, f"pip {version}", dated.day, notes)
