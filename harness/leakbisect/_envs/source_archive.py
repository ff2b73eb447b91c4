"""Fetches the source of a release into the cache."""

import hashlib
import io
import shutil
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath

from .. import _cache
from .._errors import InputError, OutsideError
from .index.index import Index
from .index.releases import File, Release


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
