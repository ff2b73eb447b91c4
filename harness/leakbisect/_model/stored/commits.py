"""What a search through commits adds to a window."""

from dataclasses import dataclass
from datetime import date
from typing import Literal, Self

from ..findings import Commit, CommitSearch
from .probes import StoredCheck
from .remarks import StoredRemark, facts_of, load_remark, text_of


@dataclass(frozen=True, kw_only=True)
class StoredCommit:
    hash: str
    subject: str
    day: date

    @classmethod
    def of(cls, commit: Commit) -> Self:
        return cls(hash=commit.hash, subject=commit.subject, day=commit.day)

    def load(self) -> Commit:
        return Commit(hash=self.hash, subject=self.subject, day=self.day)


@dataclass(frozen=True, kw_only=True)
class StoredCommitSearch:
    role: Literal["introduced", "fixed"]
    older: str
    newer: str
    commit: StoredCommit | None = None
    suspects: tuple[StoredCommit, ...] = ()
    reason: str | None = None
    reason_facts: StoredRemark | None = None
    count: int = 0
    checks: tuple[StoredCheck, ...] = ()
    files: tuple[str, ...] = ()
    explanation: str | None = None

    @classmethod
    def of(cls, search: CommitSearch) -> Self:
        return cls(
            role=search.role,
            older=search.older,
            newer=search.newer,
            commit=StoredCommit.of(search.commit) if search.commit else None,
            suspects=tuple(map(StoredCommit.of, search.suspects)),
            reason=text_of(search.reason),
            reason_facts=facts_of(search.reason),
            count=search.count,
            checks=tuple(map(StoredCheck.of, search.checks)),
            files=search.files,
            explanation=search.explanation,
        )

    def load(self) -> CommitSearch:
        return CommitSearch(
            role=self.role,
            older=self.older,
            newer=self.newer,
            commit=self.commit.load() if self.commit else None,
            suspects=tuple(map(StoredCommit.load, self.suspects)),
            reason=load_remark(self.reason, self.reason_facts),
            count=self.count,
            checks=tuple(map(StoredCheck.load, self.checks)),
            files=self.files,
            explanation=self.explanation,
        )
