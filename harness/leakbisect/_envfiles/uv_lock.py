"""uv.lock. Its markers sit on the edges of a graph in a private format, so uv itself flattens it."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from uv import find_uv_bin

from . import packages, requirement_line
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

    for line in _export(path, text, root):
        target = line.removeprefix("-e ")
        folder = (base / packages.file_url_path(target.partition(" ; ")[0])).resolve()
        if (name := local_names.get(folder)) is None:
            requirement_line.add(draft, Place(path, None, line), target, base)
        elif folder.is_file() or any((folder / file).is_file() for file in ("pyproject.toml", "setup.py")):
            requirement_line.add(draft, places[name], f"{name} @ {target}", base, editable=target != line)
        else:
            # A lock is often copied away from its project, to be compared with a later one.
            draft.notes.append(places[name].note(f"left out, because its source is not at {folder}."))

    if root:
        unused = [
            *root.get("optional-dependencies", ()),
            *sorted(set(root.get("dev-dependencies", ())) - {"dev"}),
        ]
        if unused:
            message = f"extras and groups left out: {', '.join(unused)}. To have them, pass `uv export` output."
            draft.notes.append(places[root["name"]].note(message))
    registries = [(entry["source"].get("registry"), places[entry["name"]]) for entry in entries]
    packages.note_further_indexes(draft, [(index, place) for index, place in registries if index and "://" in index])
    for index in dict.fromkeys(index for index, _ in registries if index and "://" not in index):
        draft.index_options.append(("find-links", str((base / index).resolve())))
    return draft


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
        raise Place(path).error(f"uv cannot read this lock ({cause}). Run `uv lock` to generate it again.")
    return [line for line in result.stdout.splitlines() if line.strip() and not line.startswith("#")]
