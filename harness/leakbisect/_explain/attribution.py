"""Turns a trace's raw answer into types, allocation sites, holders and suspect packages.

`read` picks the rows that account for the growth and drops the noise. `suspects` maps the files in those rows to
installed packages, which are the ones to bisect next.
"""

import ctypes
import ctypes.util
import functools
import posixpath
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import metadata
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from .._envs.build import interpreters
from .._envs.build.recipe import Environment
from .._model.change import PYTHON
from .._model.explanation import Explanation, Holder, Site, SourceLine, Tally
from .._model.meters import MEMORY
from .._model.probe import Probe
from .._model.remark import Remark, remark, verbatim
from .._model.verdict import Verdict
from .growth import (
    LEADING_SHARE,
    MIN_CENSUS_COVERAGE,
    NOISE_BYTES,
    UntracedGrowth,
    fills_reserved_memory,
    parts,
    python_growth,
    traced_shares,
    without_jump,
)

_MAX_SYMBOL_LENGTH = 60
_INNERMOST_BRACKETS = re.compile(r"(?<=[\w:])(?<!operator)<[^<>]*>|(?<!operator)\([^()]*\)|\[abi:\w+\]")
# Rust adds a hash, and a compiler names the parts that it splits off.
_SUFFIX = re.compile(r"::h[0-9a-f]{16}$| \[clone [^]]*\]|\.(?:isra|part|constprop|cold|llvm|lto_priv)\b.*")
_RUST_ESCAPES = {
    "$LT$": "<",
    "$GT$": ">",
    "$u20$": " ",
    "$RF$": "&",
    "$C$": ",",
    "$u7b$": "{",
    "$u7d$": "}",
    "..": "::",
}


_MAX_ROWS = 6
_MIN_ROW_SHARE, _MIN_HOLDER_SHARE = 0.02, 0.08
_MAX_NATIVE_ROWS = 3
_TEST_RUNNERS = ("pluggy/", "_pytest/")
_NOISE_COUNT = 4
_MOST = 0.5
_SLOWDOWN_UNDER_MEMRAY = 3

_MAX_SUSPECTS = 4
_NATIVE_SUFFIXES = (".so", ".dylib")


# Native symbols


@functools.cache
def _cxx_runtime() -> ctypes.CDLL | None:
    for name in filter(None, map(ctypes.util.find_library, ("stdc++", "c++abi"))):
        try:
            library = ctypes.CDLL(name)
            library["__cxa_demangle"]
        except (OSError, AttributeError):
            continue
        return library
    return None


def _demangled(symbol: str) -> str:
    if not symbol.startswith("_Z") or (library := _cxx_runtime()) is None:
        return symbol
    demangle = library["__cxa_demangle"]
    demangle.restype = ctypes.c_void_p
    if not (address := demangle(symbol.encode(errors="replace"), None, None, None)):
        return symbol
    text = ctypes.string_at(address).decode(errors="replace")
    ctypes.CDLL(None).free(ctypes.c_void_p(address))
    return text


def short_symbol(symbol: str) -> str:
    """A function's name without parameters, template arguments or return type, which can still be searched for."""
    name = _SUFFIX.sub("", _demangled(symbol)).replace("(anonymous namespace)::", "")
    if "$" in name:
        for escape, text in _RUST_ESCAPES.items():
            name = name.replace(escape, text)
        name = name.removeprefix("_")
    while (shorter := _INNERMOST_BRACKETS.sub("", name)) != name:
        name = shorter
    name = re.sub(r" (?:const|volatile|&+)(?=$|::| )", "", name)
    if not name.startswith("<"):
        head, is_operator, tail = name.partition("operator")
        name = head.rpartition(" ")[2] + is_operator + tail
    return name if len(name) <= _MAX_SYMBOL_LENGTH else "..." + name[3 - _MAX_SYMBOL_LENGTH :]


def native_frame(symbol: str, place: str) -> str:
    name = short_symbol(symbol)
    return f"{name} ({place})" if name and place else name or place


# Types, allocation sites and holders


def _tallies(rows: Iterable[Sequence[Any]], most: int) -> tuple[Tally, ...]:
    """Picks the rows of (type, count, size) that are worth showing, the largest first."""
    grown = (Tally(kind, max(count, 0), size) for kind, count, size in rows if size > 0)
    tallies = sorted(grown, key=lambda tally: -tally.size)
    total = sum(tally.size for tally in tallies)
    heavy = [tally for tally in tallies if tally.size >= _MIN_ROW_SHARE * total]
    # Python's own containers are in every leak. A library's small objects tell which leak this is.
    fewest = _MIN_ROW_SHARE * max((tally.count for tally in tallies), default=0)
    significant = [each for each in tallies if "." in each.kind and each.count > _NOISE_COUNT and each.count >= fewest]

    chosen = {*significant[: most // 2]}
    chosen |= {*[tally for tally in heavy if tally not in chosen][: most - len(chosen)]}
    return tuple(tally for tally in tallies if tally in chosen)


def _site(row: dict[str, Any]) -> Site:
    stack = (*(native_frame(*frame) for frame in row.get("native", ())), *row["stack"]) or ("unnamed native code",)
    return Site(stack, row["count"], row["size"], row.get("source", ""), row["own"] and SourceLine(*row["own"]))


def _sites(rows: Sequence[dict[str, Any]], min_leading_size: float) -> tuple[Site, ...]:
    """The allocation sites worth showing, or none if even the first and largest row is minor."""
    floor = max(_MIN_ROW_SHARE * sum(row["size"] for row in rows), NOISE_BYTES / 8)
    sites = tuple(_site(row) for row in rows if row["size"] >= floor)[:_MAX_ROWS]
    return sites if sites and sites[0].size >= min_leading_size else ()


def native_sites(rows: Sequence[dict[str, Any]], explanation: Explanation, length: float) -> tuple[Site, ...]:
    """Reads memray's rows. `length` is that of its run, in steps or seconds."""
    rates = explanation.shares.rates if explanation.shares else {}
    expected = (rates.get("native", 0) + rates.get("mappings", 0)) * length
    slowdown = _SLOWDOWN_UNDER_MEMRAY if explanation.unit == "second" else 1
    return _sites(rows, LEADING_SHARE * expected / slowdown)[:_MAX_NATIVE_ROWS]


def _holder(row: dict[str, Any], collects: bool) -> Holder:
    match row["root"]:
        case "orphan":
            path = remark("orphans", type=row["name"], below=row["path"][len(row["name"]) :])
        case "cycle":
            path = remark("cycles", collector_is_on=collects)
        case "local":
            path = remark("local variable", path=row["path"], function=row["place"])
        case "fixture":
            path = remark("fixture", path=row["path"])
        case _:
            path = verbatim(row["path"])
    is_reachable, added_at = row["root"] not in ("orphan", "cycle"), tuple(SourceLine(*at) for at in row["added_at"])
    return Holder(path, is_reachable, row["size"], _tallies(row["holds"], 4), row["attribute"] or None, added_at)


def _unseen_holders(
    answer: dict[str, Any], lines: Sequence[dict[str, Any]], python: float, temporary: int
) -> Iterator[Holder]:
    """Python memory that no object in the census accounts for: leaves that only native code refers to."""
    seen = max(sum(max(size, 0) for _, _, size in answer["types"]), sum(row["size"] for row in answer["holders"]))
    if answer.get("has_census", True) and seen - temporary < MIN_CENSUS_COVERAGE * (python - temporary):
        size = round(python - seen)
        count, data = (sum(line["arrays"][figure] for line in lines) for figure in (0, 1))
        _, seen_count, seen_data = next((row for row in answer["types"] if row[0] == "numpy.ndarray"), ("", 0, 0))
        count, data = count - max(seen_count, 0), data - max(seen_data, 0)
        holds = (Tally("numpy.ndarray", count, data),) if data > size / 2 and count > 0 else ()
        yield Holder(remark("unseen memory"), False, size, holds)


def lacks_a_type(explanation: Explanation) -> bool:
    """Whether a search of the process's memory could say what the objects are."""
    return any(holder.path.kind == "unseen memory" and not holder.holds for holder in explanation.holders)


def _is_temporary(holder: Holder, transient: int) -> bool:
    """Whether it holds only a few new objects, which are no larger than the script's temporary data."""
    is_few = any(0 < tally.count <= _NOISE_COUNT and tally.size > holder.size / 2 for tally in holder.holds)
    return holder.reachable and is_few and holder.size <= transient and not holder.added_at


def _with_objects(
    explanation: Explanation, answer: dict[str, Any], lines: Sequence[dict[str, Any]], python: float, transient: int
) -> Explanation:
    """Adds the types, sites and holders of Python objects."""
    part = parts(explanation.shares).get("python", 1)
    # Where most growth is elsewhere, that leads, and the objects are given for what they may own.
    min_leading_size = 0 if explanation.place_outside_python else LEADING_SHARE * python / (part or 1)
    holders = [_holder(row, answer["collects"]) for row in answer["holders"]]
    temporary = sum(holder.size for holder in holders if _is_temporary(holder, transient))
    holders = [
        *(h for h in holders if not _is_temporary(h, transient)),
        *_unseen_holders(answer, lines, python, temporary),
    ]
    floor = max(_MIN_HOLDER_SHARE * python, NOISE_BYTES / 2, min_leading_size)
    holders = sorted((holder for holder in holders if holder.size >= floor), key=lambda holder: -holder.size)
    types = [
        tally for tally in _tallies(answer["types"], _MAX_ROWS) if tally.count > _NOISE_COUNT or tally.size > floor
    ]
    if sum(tally.size for tally in types) - temporary < max(_MIN_ROW_SHARE * python, min_leading_size):
        types = []
    if part < LEADING_SHARE:
        # Many small objects that something keeps may own the native memory. A few, or strays, are a distraction.
        holders = [h for h in holders if h.reachable and any(tally.count > _NOISE_COUNT for tally in h.holds)]
        types, lines = (types, lines) if holders else ([], [])
    # A leaked traceback keeps the frames of whatever runs a test, which are not to blame.
    lines = [line for line in lines if line["own"] or not "".join(line["stack"]).startswith(_TEST_RUNNERS)] or lines
    return replace(explanation, types=tuple(types), sites=_sites(lines, min_leading_size), holders=tuple(holders))


def read(
    explanation: Explanation, answer: dict[str, Any], steps: Sequence[int], untraced: UntracedGrowth | None
) -> Explanation:
    """Adds what a trace found. `steps` are those at which it began, was marked and ended."""
    first, second = answer["seconds"] if explanation.unit == "second" else (steps[1] - steps[0], steps[2] - steps[1])
    answer, transient = without_jump(answer, untraced), untraced.transient if untraced else 0
    python, lines = python_growth(answer, second / (first + second), transient)
    explanation = replace(
        explanation,
        traced=first + second,
        shares=traced_shares(python, answer["live"], untraced, first + second),
        handles=tuple(Tally(kind, count) for kind, count in answer.get((explanation.resource or MEMORY), ())),
        notes=(*explanation.notes, *_growth_notes(answer, untraced)),
    )
    return _with_objects(explanation, answer, lines, python, transient) if python > NOISE_BYTES else explanation


def _growth_notes(answer: dict[str, Any], untraced: UntracedGrowth | None) -> Iterator[Remark]:
    if untraced and untraced.excluded_jump:
        yield remark("one leap left out", size=untraced.excluded_jump)
    if fills_reserved_memory(untraced):
        yield remark("fills reserved memory", largest=[[row["path"], row["size"]] for row in answer["largest"][:3]])


def verdict_of(probe: Probe) -> Verdict:
    """The probe's verdict, with the holders too that are too small for its account of resident memory."""
    verdict, account = Verdict(**probe.verdict_fields()), probe.account
    if not (account and probe.series):
        return verdict
    small = (share for share in probe.series.shares if share.kind == "holder" and share not in account.shares)
    return replace(verdict, account=replace(account, shares=(*account.shares, *small)))


def held_in_the_run(verdict: Verdict) -> Holder | None:
    """The container that gave back most of the growth when the ordinary run's experiments emptied it."""
    shares = verdict.account.shares if verdict.account and verdict.resource == MEMORY else ()
    share = next((share for share in shares if share.kind == "holder"), None)
    # Small blocks may pin far more free heap than they take.
    reasons = filter(None, (verdict.reason, verdict.reason and verdict.reason.cause))
    rate = next((reason.facts["rate"] for reason in reasons if reason.kind == "pinned heap"), verdict.whole_rate)
    grown = rate * (verdict.length - (verdict.started_at or 0))
    if not share or verdict.is_clean or share.size < _MOST * grown:
        return None
    return Holder(verbatim(share.name), True, share.size, (), None, tuple(SourceLine(*at) for at in share.added_at))


def with_holders_of_the_run(explanation: Explanation) -> Explanation:
    """Puts the ordinary run's holder first, unless a trace has found it too, or where it has nothing better."""
    if not (held := held_in_the_run(explanation.run)):
        return explanation
    first = explanation.holders[0] if explanation.holders else None
    if first and (not held.added_at or set(held.added_at) & set(first.added_at)):
        return explanation
    # A variable that only leads to native memory says less than that memory's own stack.
    if explanation.place_outside_python and not held.added_at:
        return explanation
    return replace(explanation, holders=(held, *explanation.holders))


def is_a_cache(explanation: Explanation) -> bool:
    """Whether an experiment put the growth down to recompilation, or to a native cache that has a setting."""
    cache = explanation.run.library_cache
    return bool(cache and (cache.kind == "compilation" or explanation.cause == "buffer"))


def is_own(explanation: Explanation) -> bool:
    """Whether an experiment put the growth down to a container that the user's own code fills.

    Native memory is then no sign of a package's fault: a list of tensors holds little else.
    """
    return any(holder.added_at for holder in explanation.holders[:1]) and bool(held_in_the_run(explanation.run))


def is_answered(explanation: Explanation) -> bool:
    """Whether the explanation names a cause, a place or a holder, or nothing grew."""
    if explanation.cause or explanation.run.library_cache:
        return True
    if explanation.process is None:
        return explanation.verdict == "flat"
    if not (explanation.resource or MEMORY).in_bytes:
        return bool(explanation.handles)
    return bool(explanation.place_outside_python or explanation.holders or explanation.sites or explanation.types)


# Suspect packages


@dataclass(frozen=True)
class Installed:
    """Which package owns each file of an environment."""

    by_file: Mapping[str, str]
    """The package of each file, by its import path. Native libraries are also listed by their bare name."""
    native: frozenset[str]
    needs: Mapping[str, Sequence[str]]

    def packages_of(self, places: Iterable[str]) -> Iterator[str]:
        """The owner of each place, which is a file with or without a line number."""
        for path in (place.partition(":")[0] for place in places):
            if package := self.by_file.get(path):
                yield package
            elif path.partition("/")[0].removesuffix(".py") in sys.stdlib_module_names:
                yield PYTHON

    def native_packages(self, packages: Iterable[str]) -> Iterator[str]:
        """Replaces each pure-Python package with the native ones that it requires."""
        for package in packages:
            yield from [package] if package in self.native else sorted(self.native & {*self.needs.get(package, ())})


def _requirements(distribution: metadata.Distribution) -> Iterator[str]:
    for text in distribution.requires or ():
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            continue
        if "extra" not in str(requirement.marker):
            yield canonicalize_name(requirement.name)


def installed_in(environment: Environment) -> Installed:
    interpreter = interpreters.inspect(environment.python)
    by_file: dict[str, str] = {}
    native, needs = set(), {}
    for distribution in metadata.distributions(path=list(interpreter.search_path) if interpreter else []):
        if "Name" not in distribution.metadata:
            continue
        name: str = canonicalize_name(distribution.name)
        record = distribution.read_text("RECORD")
        files = [line.partition(",")[0] for line in record.splitlines()] if record else distribution.files or []
        for path in map(str, files):
            by_file.setdefault(path, name)
            if path.endswith(_NATIVE_SUFFIXES) or ".so." in path:
                by_file.setdefault(posixpath.basename(path), name)
                native.add(name)
        needs[name] = list(_requirements(distribution))
    return Installed(by_file, frozenset(native), needs)


def own_modules(environment: Environment) -> list[str]:
    """The top-level modules of the user's own project, where that was installed from their disk and is plain Python."""
    local = {package.name for package in environment.contents.packages if package.source == "local"}
    if not local:
        return []
    installed = installed_in(environment)
    paths = (path for path, name in installed.by_file.items() if name in local - installed.native)
    return sorted({path.partition("/")[0] for path in paths if path.endswith(".py") and not path.startswith("..")})


def _places(site: Site) -> Iterator[str]:
    """The file of each frame. A native frame has it in brackets."""
    return (frame.rpartition(" (")[2].removesuffix(")") for frame in site.stack)


def _called_at(sites: Sequence[Site], rows: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """The files of what the user's lines call, and hand their results to."""
    for site in sites:
        for row in rows:
            if site.own and row["own"] and row["own"][0] == site.own.place:
                yield from row["libraries"]


def _native_suspects(
    explanation: Explanation, answer: Mapping[str, Any], native_rows: Sequence[Mapping[str, Any]], installed: Installed
) -> list[str]:
    """Suspects for a native leak.

    Code that forgets a release was usually handed the object, so receivers rank first.
    """
    packages_of, native_packages = installed.packages_of, installed.native_packages
    in_native_stacks = list(packages_of(place for site in explanation.native_sites[:2] for place in _places(site)))
    in_stacks = list(packages_of(place for site in explanation.sites[:2] for place in site.stack))
    called = packages_of(
        [*_called_at(explanation.native_sites[:2], native_rows), *_called_at(explanation.sites[:2], answer["sites"])]
    )
    of_types = packages_of(path for row in answer["holders"][:1] for path in row["libraries"])
    clues = [
        *(in_native_stacks if explanation.place_outside_python else ()),
        *native_packages([*in_stacks[:1], *called, *in_stacks, *of_types]),
        *in_stacks,
    ]
    packages = [package for package in clues if package != PYTHON]
    # The standard library is on most stacks, and its own leaks are rare.
    return packages or [*native_packages(packages_of(answer["imported"])), *clues]


def suspects(
    explanation: Explanation, answer: Mapping[str, Any], native_rows: Sequence[Mapping[str, Any]], installed: Installed
) -> tuple[str, ...]:
    """The packages to bisect next, the likeliest first. A container that the user's own code fills has none."""
    holder = explanation.holders[0] if explanation.holders else None
    if holder and holder.reachable and not explanation.place_outside_python:
        row = next((row for row in answer["holders"] if row["size"] == holder.size), {"libraries": ()})
        packages = [] if holder.added_at else list(installed.packages_of(row["libraries"]))
    elif (holder and holder.path.kind == "cycles") or (explanation.handles and not explanation.place_outside_python):
        packages = list(installed.packages_of(place for site in explanation.sites[:1] for place in site.stack))
    else:
        packages = _native_suspects(explanation, answer, native_rows, installed)
    ranked = sorted(dict.fromkeys(packages), key=lambda package: package == PYTHON)
    return tuple(ranked[:_MAX_SUSPECTS])
