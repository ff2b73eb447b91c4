"""Which of the user's indexes a project comes from."""

import contextlib
from collections.abc import Collection

from .._errors import OutsideError
from .client import Client, Forbidden
from .merging import merged, with_borrowed_dates
from .release import File
from .settings import IndexSettings


class IndexSearch:
    def __init__(self, settings: IndexSettings, client: Client, wanted: Collection[str]) -> None:
        """`wanted` are the projects that the user asks for, by which an index can show what kind it is."""
        self._settings, self._client, self._wanted = settings, client, sorted(wanted)

    def files(self, project: str) -> list[File]:
        source, indexes = self._settings.source_of(project), self._client.indexes
        found, index = self._from_indexes([source] if source and not self._settings.no_index else indexes, project)
        originals = self._originals(project, found, index, indexes[-1]) if indexes and index != indexes[-1] else []
        for location in () if source else self._settings.find_links:
            found += self._client.linked(location, project)
        return with_borrowed_dates(merged(found), [*found, *originals])

    def _from_indexes(self, indexes: list[str], project: str) -> tuple[list[File], str]:
        """With the last index that was asked."""
        found: list[File] = []
        refusals: dict[str, Forbidden] = {}
        index = ""
        for index in indexes:
            try:
                found += self._client.listed(index, project)
            except Forbidden as error:
                refusals[index] = error
            # pip goes on after any 403. Under uv's rule, that would let a public package stand in for a private one.
            if self._settings.first_index_only and (
                found or (index in refusals and not self.means_absent_by_403(index))
            ):
                break
        for refusing, refusal in refusals.items():
            if not found and not self.means_absent_by_403(refusing):
                raise refusal
        return found, index

    def means_absent_by_403(self, index: str) -> bool:
        """Indexes on object stores, PyTorch's among them, answer 403 for what they do not have.

        So does one that refuses us, but it refuses every page, or else knows who we are.
        """
        if index in self._settings.ignoring_403:
            return True
        pages = (f"{index.rstrip('/')}/{path}" for path in ("", *(f"{project}/" for project in self._wanted)))
        return not self._client.has_credentials(index) and any(map(self._client.serves, pages))

    def _originals(self, project: str, found: list[File], index: str, default: str) -> list[File]:
        """What the default index has of a project that came without dates. It is told no private project's name."""
        if not all(file.uploaded for file in found):
            with contextlib.suppress(OutsideError):
                if any(file.build for file in found) or self._has_local_builds(index):
                    return self._client.listed(default, project)
        return []

    def _has_local_builds(self, index: str) -> bool:
        """Such an index holds builds of public packages, and copies of what they need."""
        for project in self._wanted:
            with contextlib.suppress(Forbidden):
                if any(file.build for file in self._client.listed(index, project)):
                    return True
        return False
