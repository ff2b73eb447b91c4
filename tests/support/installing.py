"""Installs from the local index, in this process or as a user would."""

import io
import subprocess
import sys
import threading
import zipfile
from importlib import metadata

from packaging.requirements import Requirement
from uv import find_uv_bin

from leakbisect._envs.build.builder import Builder
from leakbisect._envs.build.recipe import Recipe
from leakbisect._envs.index.index import Index


def build(settings, *requirements, **details):
    return contents(settings, *requirements, **details).versions


def contents(settings, *requirements, **details):
    recipe = Recipe(requirements=requirements or ("tiny==1.0",), **details)
    return Builder(settings, fresh=False).build(recipe, threading.Event()).contents


def make_venv(user, index, *names):
    venv = user.folder / ".venv"
    for words in (
        ["venv", "--python", sys.executable, venv],
        ["pip", "install", "--python", venv, "--default-index", index.url, *names],
    ):
        subprocess.run([find_uv_bin(), *words, "--no-cache", "--quiet"], env=user.environ, check=True)
    return venv


def versions(settings, project="tiny"):
    return [str(release.version) for release in Index(settings).releases(project)]


def publish_installed(index, name):
    """Publishes a package of this environment, such as pytest, and those that it requires."""
    installed = metadata.distribution(name)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for file in installed.files:
            if file.parts[0] != ".." and file.suffix != ".pyc":
                archive.writestr(str(file), file.read_binary())
    index.add_file(name, f"{name}-{installed.version}-py3-none-any.whl", content.getvalue(), day="2020-01-01")
    for requirement in map(Requirement, installed.requires or ()):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            publish_installed(index, requirement.name.lower())
