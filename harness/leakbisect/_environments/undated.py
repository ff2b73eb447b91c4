"""Packages whose files have no upload time.

Given a date, uv passes over such files: it takes a public package of the same name, or finds nothing until the date is
given up for all. So each such package is exempted from uv's date, and held to what our own listing knows of it.
"""

import contextlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import date

from packaging.utils import parse_sdist_filename, parse_wheel_filename

from .._model.contents import Package
from .._releases.index import Index
from .._releases.release import File, Release, find_release

_PARALLEL_REQUESTS = 8


def _projects(file_names: Iterable[str]) -> Iterator[str]:
    for name in file_names:
        with contextlib.suppress(ValueError):
            yield (parse_wheel_filename if name.endswith(".whl") else parse_sdist_filename)(name)[0]


def _files(releases: Iterable[Release]) -> list[File]:
    return [file for release in releases for file in release.files]


def learn(index: Index, file_names: Iterable[str]) -> None:
    """Of the files that uv passed over. Copies of dated files that it also sees need no exemption."""
    projects = sorted(set(_projects(file_names)) - index.undated)
    with ThreadPoolExecutor(_PARALLEL_REQUESTS) as threads:
        for project, releases in zip(projects, threads.map(index.releases, projects), strict=True):
            if any(file.has_borrowed_date or not file.uploaded for file in _files(releases)):
                index.undated |= {project}


def cut_off(releases: list[Release], day: date) -> str:
    """The day, unless it would leave nothing of an index that has only some later copies and no dates of its own."""
    files = _files(releases)
    is_copied = bool(files) and all(file.has_borrowed_date for file in files)
    return max(str(day), min(str(file.uploaded) for file in files)) if is_copied else str(day)


def date_constraint(index: Index, project: str, day: date) -> str:
    """Rules out the releases that are known to be later."""
    releases = index.releases(project)
    last = cut_off(releases, day)
    later = (release for release in releases if all((file.uploaded or "") > last for file in release.files))
    return project + ",".join(f"!={release.version}" for release in later)


def has_only_copies(index: Index, project: str) -> bool:
    return all(file.has_borrowed_date or not file.uploaded for file in _files(index.releases(project)))


def not_of_the_day(index: Index, packages: Iterable[Package], day: date) -> list[str]:
    """Those that came without a date, and are not known to have been out by the day."""
    names = []
    for package in packages:
        release = find_release(index.releases(package.name), package.version)
        unseen = [f for f in release.files if f.has_borrowed_date or not f.uploaded] if release else []
        if unseen and not any(file.uploaded and file.uploaded <= str(day) for file in unseen):
            names.append(package.name)
    return names
