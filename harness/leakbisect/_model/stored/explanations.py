"""What `explain` found."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Self

from ..explanation import Explanation, Holder, KnownWindow, Remedy, Shares, Site, SourceLine, Tally
from ..remark import verbatim
from . import FORMAT
from .remarks import StoredRemark, all_facts_of, facts_of, load_remarks, text_of, texts_of
from .runs import StoredAbout
from .verdicts import StoredVerdict


@dataclass(frozen=True, kw_only=True)
class StoredShares:
    python: float | None
    native: float | None
    mappings: float | None

    @classmethod
    def of(cls, shares: Shares) -> Self:
        return cls(python=shares.python, native=shares.native, mappings=shares.mappings)

    def load(self) -> Shares:
        return Shares(python=self.python, native=self.native, mappings=self.mappings)


@dataclass(frozen=True, kw_only=True)
class StoredTally:
    kind: str
    count: int
    size: int = 0

    @classmethod
    def of(cls, tally: Tally) -> Self:
        return cls(kind=tally.kind, count=tally.count, size=tally.size)

    def load(self) -> Tally:
        return Tally(kind=self.kind, count=self.count, size=self.size)


@dataclass(frozen=True, kw_only=True)
class StoredSourceLine:
    place: str
    source: str

    @classmethod
    def of(cls, line: SourceLine) -> Self:
        return cls(place=line.place, source=line.source)

    def load(self) -> SourceLine:
        return SourceLine(place=self.place, source=self.source)


@dataclass(frozen=True, kw_only=True)
class StoredSite:
    stack: tuple[str, ...]
    count: int
    size: int
    source: str = ""
    own: StoredSourceLine | None = None

    @classmethod
    def of(cls, site: Site) -> Self:
        own = StoredSourceLine.of(site.own) if site.own else None
        return cls(stack=site.stack, count=site.count, size=site.size, source=site.source, own=own)

    def load(self) -> Site:
        own = self.own.load() if self.own else None
        return Site(stack=self.stack, count=self.count, size=self.size, source=self.source, own=own)


@dataclass(frozen=True, kw_only=True)
class StoredHolder:
    path: str
    path_facts: StoredRemark | None = None
    reachable: bool
    size: int
    holds: tuple[StoredTally, ...]
    attribute: str = ""
    added_at: tuple[StoredSourceLine, ...] = ()

    @classmethod
    def of(cls, holder: Holder) -> Self:
        return cls(
            path=text_of(holder.path) or "",
            path_facts=facts_of(holder.path),
            reachable=holder.reachable,
            size=holder.size,
            holds=tuple(map(StoredTally.of, holder.holds)),
            attribute=holder.attribute,
            added_at=tuple(map(StoredSourceLine.of, holder.added_at)),
        )

    def load(self) -> Holder:
        return Holder(
            path=self.path_facts.load() if self.path_facts else verbatim(self.path),
            reachable=self.reachable,
            size=self.size,
            holds=tuple(map(StoredTally.load, self.holds)),
            attribute=self.attribute,
            added_at=tuple(map(StoredSourceLine.load, self.added_at)),
        )


@dataclass(frozen=True, kw_only=True)
class StoredRemedy:
    setting: str
    resident: int | None
    rate: float | None
    seconds: float | None
    helps: bool
    failure: StoredRemark | None

    @classmethod
    def of(cls, remedy: Remedy) -> Self:
        return cls(
            setting=remedy.setting,
            resident=remedy.resident,
            rate=remedy.rate,
            seconds=remedy.seconds,
            helps=remedy.helps,
            failure=StoredRemark.of(remedy.failure) if remedy.failure else None,
        )

    def load(self) -> Remedy:
        failure = self.failure.load() if self.failure else None
        return Remedy(self.setting, self.resident, self.rate, self.seconds, self.helps, failure)


@dataclass(frozen=True, kw_only=True)
class StoredKnownWindow:
    package: str
    version: str
    first_fixed: str | None
    case: str
    use: str

    @classmethod
    def of(cls, window: KnownWindow) -> Self:
        return cls(**vars(window))

    def load(self) -> KnownWindow:
        return KnownWindow(**vars(self))


@dataclass(frozen=True, kw_only=True)
class StoredExplanation:
    about: StoredAbout
    command: tuple[str, ...]
    env: str
    python: str | None
    verdict: StoredVerdict
    measured: datetime
    summary: str = ""
    answered: bool = False
    process: str | None = None
    traced: float = 0
    shares: StoredShares | None = None
    types: tuple[StoredTally, ...] = ()
    sites: tuple[StoredSite, ...] = ()
    holders: tuple[StoredHolder, ...] = ()
    native_sites: tuple[StoredSite, ...] = ()
    handles: tuple[StoredTally, ...] = ()
    notes: tuple[str, ...] = ()
    notes_facts: tuple[StoredRemark, ...] = ()
    packages: tuple[tuple[str, str], ...] = ()
    native_traced: float = 0
    suspects: tuple[str, ...] = ()
    known_leaks: tuple[StoredKnownWindow, ...] = ()
    remedies: tuple[StoredRemedy, ...] = ()
    remedies_at: float = 0
    kind: Literal["explanation"] = "explanation"
    format: int = FORMAT

    @classmethod
    def of(cls, explanation: Explanation) -> Self:
        return cls(
            about=StoredAbout.of(explanation.about),
            command=explanation.command,
            env=explanation.env,
            python=explanation.python,
            verdict=StoredVerdict.of(explanation.verdict),
            measured=explanation.measured,
            summary=explanation.summary,
            answered=explanation.answered,
            process=explanation.process,
            traced=explanation.traced,
            shares=StoredShares.of(explanation.shares) if explanation.shares else None,
            types=tuple(map(StoredTally.of, explanation.types)),
            sites=tuple(map(StoredSite.of, explanation.sites)),
            holders=tuple(map(StoredHolder.of, explanation.holders)),
            native_sites=tuple(map(StoredSite.of, explanation.native_sites)),
            handles=tuple(map(StoredTally.of, explanation.handles)),
            notes=texts_of(explanation.notes),
            notes_facts=all_facts_of(explanation.notes),
            packages=explanation.packages,
            native_traced=explanation.native_traced,
            suspects=explanation.suspects,
            known_leaks=tuple(map(StoredKnownWindow.of, explanation.known_leaks)),
            remedies=tuple(map(StoredRemedy.of, explanation.remedies)),
            remedies_at=explanation.remedies_at,
        )

    def load(self) -> Explanation:
        return Explanation(
            about=self.about.load(),
            command=self.command,
            env=self.env,
            python=self.python,
            verdict=self.verdict.load(),
            measured=self.measured,
            summary=self.summary,
            answered=self.answered,
            process=self.process,
            traced=self.traced,
            shares=self.shares.load() if self.shares else None,
            types=tuple(map(StoredTally.load, self.types)),
            sites=tuple(map(StoredSite.load, self.sites)),
            holders=tuple(map(StoredHolder.load, self.holders)),
            native_sites=tuple(map(StoredSite.load, self.native_sites)),
            handles=tuple(map(StoredTally.load, self.handles)),
            notes=load_remarks(self.notes, self.notes_facts),
            packages=self.packages,
            native_traced=self.native_traced,
            suspects=self.suspects,
            known_leaks=tuple(map(StoredKnownWindow.load, self.known_leaks)),
            remedies=tuple(map(StoredRemedy.load, self.remedies)),
            remedies_at=self.remedies_at,
        )
