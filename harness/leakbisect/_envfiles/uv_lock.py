"""uv.lock. Its markers sit on the edges of a graph in a private format, so uv itself flattens it."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from uv import find_uv_bin

from .._errors import InputError
from . import packages, requirement_line, uv_graph
from .listing import Draft
from .place import LockPlaces, Place
from .text import parse_toml

_LOCAL_SOURCES = ("editable", "directory", "path")


def read(path: Path, text: str) -> Draft:
    lock = parse_toml(text, path)
    entries = lock.get("package", [])
    base = path.absolute().parent
    places = LockPlaces(path, text)
    draft = Draft(python=lock.get("requires-python"))
    local_names = {
        (base / entry["source"][kind]).resolve(): entry["name"]
        for entry in entries
        for kind in _LOCAL_SOURCES
        if kind in entry["source"]
    }
    root = next((entry for entry in entries if "." in entry["source"].values()), None)

    try:
        lines = _export(path, text, root)
    except _DeclaredConflict as conflict:
        lines = []
        draft.install_errors.append(str(conflict))
    for line in lines:
        target = line.removeprefix("-e ")
        folder = (base / packages.file_url_path(target.partition(" ; ")[0])).resolve()
        if (name := local_names.get(folder)) is None:
            requirement_line.add(draft, Place(path, None, line), target, base)
        elif folder.is_file() or any((folder / file).is_file() for file in ("pyproject.toml", "setup.py")):
            requirement_line.add(draft, places[name], f"{name} @ {target}", base, editable=target != line)
        else:
            # A lock is often copied away from its project, to be compared with a later one.
            notes = draft.install_notes if packages.archive_release(folder.name) else draft.notes
            notes.append(places[name].note(f"left out, because its source is not at {folder}."))

    if root:
        unused = [
            *root.get("optional-dependencies", ()),
            *sorted(set(root.get("dev-dependencies", ())) - {"dev"}),
        ]
        if unused:
            message = f"extras and groups left out: {', '.join(unused)}. To have them, pass `uv export` output."
            draft.install_notes.append(places[root["name"]].note(message))
    exported = {(need.name, str(need.specifier)): need for need in map(Requirement, draft.requirements)}
    for entry in entries:
        if (need := exported.get(_pin(entry))) and (index := entry["source"].get("registry")):
            marker = str(need.marker or "") or True
            packages.add_index(
                draft, places[entry["name"]], index, base, entry["name"], marker, flat=_is_flat(index, entry)
            )
    draft.add_alternative("", _add_others, lock, set(exported), places)
    return draft


def _pin(entry: dict[str, Any]) -> tuple[str, str]:
    return entry["name"], f"=={entry.get('version')}"


def _is_flat(index: str, entry: dict[str, Any]) -> bool:
    """A lock writes a page of links as it writes an index. Such a page is a file, or lies beside its files."""
    files = [*entry.get("wheels", ()), entry.get("sdist", {})]
    folders = {file.get("url", "").rpartition("/")[0] for file in files}
    return index.endswith((".html", ".htm")) or index.rstrip("/") in folders


def _add_others(draft: Draft, lock: dict[str, Any], exported: set[tuple[str, str]], places: LockPlaces) -> None:
    """Extras and groups may conflict, so no single export holds them all."""
    selections = uv_graph.selections(lock)
    for entry in lock["package"]:
        place, when = places[entry["name"]], selections.get(uv_graph.key(entry), "")
        if _pin(entry) in exported and not when:
            continue
        if entry["source"].keys() & {"registry", "path", "url"}:
            draft.add_alternative(when, packages.add_pin, place, entry["name"], entry["version"])
        elif "git" in entry["source"]:  # A commit is no release, whatever version it states.
            draft.add_alternative(when, requirement_line.add, place, entry["name"], Path())


class _DeclaredConflict(InputError):
    """The lock is sound, but what we would install of it does not go together."""


def _export(path: Path, text: str, root: dict[str, Any] | None) -> list[str]:
    """Run on a copy, beside a stand-in project: the real one may be missing, and must not be touched."""
    project = f'[project]\nname = {json.dumps(root["name"])}\nversion = "0"\n' if root else ""
    with tempfile.TemporaryDirectory(prefix="leakbisect-") as folder:
        Path(folder, "uv.lock").write_text(text, encoding="utf-8")
        Path(folder, "pyproject.toml").write_text(f"{project}[tool.uv.workspace]\n", encoding="utf-8")
        command = [
            find_uv_bin(),
            "export",
            "--frozen",
            "--offline",
            "--no-config",
            "--no-cache",
            "--color=never",
        ]
        command += ["--all-packages", "--no-hashes", "--no-header", "--no-annotate"]
        # Settings such as UV_LOCKED or UV_NO_DEV would change the answer.
        variables = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
        result = subprocess.run(command, cwd=folder, env=variables, capture_output=True, encoding="utf-8")
    if result.returncode:
        cause = " ".join(result.stderr.split())
        if "declared conflicts" in cause:
            advice = "Choose among them with `uv export -o requirements.txt`, and pass that."
            raise _DeclaredConflict(Place(path).note(f"its packages cannot all be installed ({cause}). {advice}"))
        raise Place(path).error(f"uv cannot read this lock ({cause}). Run `uv lock` to generate it again.")
    return [line for line in result.stdout.splitlines() if line.strip() and not line.startswith("#")]
