"""From two ends that differ, such as the releases of an edge, to the commit between them."""

from dataclasses import replace

from .._axes.commits import Commits, Unbuildable
from .._history.search import Transition, earlier_start, find_transition
from .._model.findings import CommitSearch
from .._model.probe import Probe
from .._model.remark import Remark, remark
from .._model.verdict import Verdict
from .contrast import Contrast


class CommitFinder:
    def __init__(self, search: CommitSearch, commits: Commits, contrast: Contrast) -> None:
        self._search, self._commits, self._contrast = search, commits, contrast
        self._repository = commits.repository
        self.transition: Transition | None = None
        """Once one is confirmed."""
        self.probes: dict[str, Probe] = {}
        """The run that each commit was judged by."""

    def find(self) -> CommitSearch:
        found = self._contrast.escalate(self._transition, succeeded=lambda found: isinstance(found, Transition))
        search = replace(self._search, count=len(self._commits.points), checks=tuple(self._contrast.checks.values()))
        if isinstance(found, Remark):
            return replace(search, reason=found)
        self.transition = found
        search = replace(search, files=self._repository.changed_files(found.before, found.suspects[-1]))
        suspects = tuple(map(self._repository.describe, found.suspects))
        if len(suspects) == 1:
            return replace(search, commit=suspects[0])
        return replace(search, suspects=suspects, reason=remark("untestable neighbours"))

    def _verdict(self, commit: str) -> Verdict:
        try:
            self.probes[commit] = self._contrast.probe(self._commits.job(commit))
        except Unbuildable as failure:
            # Moved to the end, since the last check is the one that a failed search shows.
            self._contrast.checks.pop(commit, None)
            self._contrast.checks[commit] = failure.check
            self.probes[commit] = failure.check.probe
        return self.probes[commit].verdict

    def _is_like_newer(self, commit: str) -> bool | None:
        leaks = self._contrast.shows_the_leak(self._verdict(commit))
        return None if leaks is None else leaks == (self._search.role == "introduced")

    def _transition(self) -> Transition | Remark:
        """Or why there is none."""
        search, commits = self._search, self._commits
        for version, commit in ((search.older, commits.old), (search.newer, commits.new)):
            if self._is_like_newer(commit) is not (version == search.newer):
                return commits.end_differs(version, self._verdict(commit))
        start = self._start()
        if isinstance(start, Remark):
            return start
        found = find_transition(self._repository, start, commits.new, self._is_like_newer)
        before, after = commits.job(found.before), commits.job(found.suspects[-1])
        clean, leaking = (before, after) if search.role == "introduced" else (after, before)
        is_confirmed = self._contrast.confirms(clean, leaking)
        if is_confirmed:
            return found
        return next(iter(self._contrast.disagreements()), remark("commit not confirmed", commit=found.suspects[-1]))

    def _start(self) -> str | Remark:
        """An ancestor of the newer release that behaves like the older, which may be on a release branch."""
        search = self._search
        fork = self._repository.branch_point(self._commits.old, self._commits.new)
        if fork is None:
            return remark("no shared history")
        state = self._is_like_newer(fork)
        if state is False:
            return fork
        if state and search.role == "fixed":
            return remark("leak on a branch", fork=fork, older=search.older, newer=search.newer)
        start = earlier_start(self._repository, fork, self._is_like_newer)
        return start or remark("no ancestor alike", older=search.older, newer=search.newer)
