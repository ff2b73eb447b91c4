"""One list of a project's files from several places, and the dates of those that have none.

A file with no date may be private, and a public file of its name a stranger's. So it takes another's date only where it
is shown to be a copy, or is a local build (`2.5.1+cpu`) of that release.
"""

import contextlib
from collections.abc import Iterable

from .release import File
from .settings import local_path


def _is_copy(file: File, original: File) -> bool:
    if file.sha256 and original.sha256:
        return file.sha256 == original.sha256
    # A folder of wheels gives no hashes.
    with contextlib.suppress(OSError):
        return (path := local_path(file.url)) is not None and path.stat().st_size == original.size
    return False


def merged(files: Iterable[File]) -> list[File]:
    """Of two with one name the first stands, unless it is an undated copy of the other."""
    kept: dict[str, File] = {}
    for file in files:
        first = kept.setdefault(file.name, file)
        if not first.uploaded and file.uploaded and _is_copy(first, file):
            kept[file.name] = file
    return list(kept.values())


def with_borrowed_dates(files: list[File], originals: Iterable[File]) -> list[File]:
    dated = sorted((file for file in originals if file.uploaded), key=lambda file: str(file.uploaded), reverse=True)
    by_name, earliest = {file.name: file for file in dated}, {file.version: file for file in dated}

    def borrowing(file: File) -> File:
        if (original := by_name.get(file.name)) is None or not _is_copy(file, original):
            original = earliest.get(file.version.partition("+")[0]) if file.build else None
        return file._replace(uploaded=original.uploaded, has_borrowed_date=True) if original else file

    return [file if file.uploaded else borrowing(file) for file in files]
