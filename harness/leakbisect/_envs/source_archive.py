"""Fetches the source archive of a release, and finds the tests and the doctests in it."""

import hashlib
import io
import re
import shutil
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath

from .. import _cache
from .._errors import InputError, OutsideError
from .._workload.forms import is_named_as_a_test
from .index.index import Index
from .index.releases import File, Release

_DOCUMENTS = (".rst", ".md", ".txt")
# What these hold is another project's, or takes long, or does things as it is imported.
_NOT_THE_PROJECT = re.compile(
    r"\..*|bench.*|examples?|_?vendor.*|third.?party|subprojects|extern.*|deps|tools|scripts|fuzz.*"
)


def _members(file: File, content: bytes) -> Iterator[tuple[str, bytes]]:
    """The name and the content of each plain file. Links are left out, since they could lead anywhere."""
    if file.name.endswith(".zip"):
        with zipfile.ZipFile(io.BytesIO(content)) as zipped:
            yield from ((each.filename, zipped.read(each)) for each in zipped.infolist() if not each.is_dir())
        return
    with tarfile.open(fileobj=io.BytesIO(content)) as tar:
        yield from ((each.name, data.read()) for each in tar if each.isfile() and (data := tar.extractfile(each)))


def unpack(package: str, release: Release, index: Index, folder: Path) -> None:
    """Writes the release's source into `folder`, without the archive's top folder."""
    name = f"{package} {release.version}"
    if not (file := next((file for file in release.files if not file.is_wheel), None)):
        raise InputError(f"{name} has no source archive to take its tests from. Give its repository with --repo.")
    content = index.client().download(file)
    if file.sha256 and hashlib.sha256(content).hexdigest() != file.sha256:
        raise OutsideError(f"the source archive of {name} is not the one that the index lists. Try again.")
    try:
        for member, data in _members(file, content):
            parts = PurePosixPath(member.lstrip("/")).parts[1:]
            if parts and ".." not in parts:
                folder.joinpath(*parts[:-1]).mkdir(parents=True, exist_ok=True)
                folder.joinpath(*parts).write_bytes(data)
    except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
        raise InputError(f"the source archive of {name} cannot be read ({error}). Give --repo instead.") from error


def cached_source(key: object, fill: Callable[[Path], object]) -> Path:
    """A folder of the cache that `fill` has written, once. Its path never changes, so that its probes are reused."""
    folder = _cache.root() / "checkouts" / _cache.digest(key)
    source, draft = folder / "source", folder / "draft"
    with _cache.locked(f"source-{folder.name}"), _cache.writing_to(folder):
        if not source.exists():
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(parents=True)
            fill(draft)
            draft.rename(source)
    return source


def files_with_tests(project: Path) -> list[str]:
    """The files that are named as tests, and then the documents and the modules of packages that have examples."""
    paths = (path.relative_to(project) for path in sorted(project.rglob("*.*")) if path.is_file())
    own = [path for path in paths if not any(map(_NOT_THE_PROJECT.fullmatch, path.parts[:-1]))]
    tests = [path for path in own if is_named_as_a_test(path.name)]

    def has_examples(path: Path) -> bool:
        is_module = path.suffix == ".py" and (project / path.with_name("__init__.py")).exists()
        may_have = (is_module and path.name != "__main__.py") or path.suffix in _DOCUMENTS
        return may_have and bool(re.search(rb"(?m)^\s*>>> ", (project / path).read_bytes()))

    return [str(path) for path in dict.fromkeys([*tests, *filter(has_examples, own)])]
