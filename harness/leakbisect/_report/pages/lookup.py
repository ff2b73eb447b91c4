"""The answers to "Is my version affected?", for each release and for the gaps around it.

They are worked out here, by the code that `audit` uses. lookup.js only finds where a version falls among them.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal, NamedTuple

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from ..._corpus.advice import advice_for, leaks_anyway
from ..._corpus.auditing import window_text
from ..._corpus.known_leaks import KnownBisection, KnownLeak, is_by_minor, known_status, nearest_edge, placement
from ..._model.evidence import Evidence
from ..._model.findings import Bisection, Diff, Runs
from ..._model.probe import Probe
from .. import escape, outputs, phrases
from ..answers import Answer
from ..findings.probes import release_in

Level = Literal["affected", "peak", "leaked", "mixed", "maybe", "open", "older", "outside", "clear"]
"""The worst first. lookup.js has the words for each."""
_Runs = dict[Version, dict[str, Probe]]
"""The measurements of each release apart from a search of releases, by where they were made."""

# What people import or type, where the package's name cannot be told from it.
_OTHER_NAMES = {
    **{"attr": "attrs", "bio": "biopython", "bs4": "beautifulsoup4", "cpython": "python", "crypto": "pycryptodome"},
    **{"cv2": "opencv", "dns": "dnspython", "fitz": "pymupdf", "git": "gitpython", "google-protobuf": "protobuf"},
    **{"grpc": "grpcio", "jax": "jaxlib", "jwt": "pyjwt", "lightning": "pytorch-lightning", "mlagents": "ml-agents"},
    **{"mysqldb": "mysqlclient", "opengl": "pyopengl", "openssl": "pyopenssl", "pil": "pillow", "python3": "python"},
    **{"pytorch": "torch", "rllib": "ray", "sb3": "stable-baselines3", "skimage": "scikit-image", "tf": "tensorflow"},
    **{"sklearn": "scikit-learn", "yaml": "pyyaml", "zmq": "pyzmq"},
}


class Said(NamedTuple):
    level: Level
    text: str
    is_remainder: bool = False
    """After a partial fix, when the case's title no longer describes what leaks."""


@dataclass(frozen=True)
class History:
    """What one workload showed of one package."""

    package: str
    releases: tuple[str, ...]
    said: tuple[Said, ...]
    """One for what is before the first release, and then for each release and for what follows it."""
    has_window: bool = False
    is_by_minor: bool = False
    companions: tuple[str, ...] = ()
    """The packages that a leak of Python needs."""


def _release(label: str) -> Version:
    """A local build, or one of conda's, counts as its release."""
    return Version(Version(label.partition("=")[0]).public)


def _places(releases: Iterable[Version]) -> list[Version]:
    """A version before the first release, then each release and a version just after it."""
    return [Version("0.dev0"), *(version for release in releases for version in (release, Version(f"{release}+after")))]


# What a search of releases says


def _fix(leak: KnownLeak) -> str:
    needs = f" It was measured with {', '.join(sorted(leak.companions))}." * bool(leak.companions)
    if leak.first_fixed:
        return (
            f"Fixed in {leak.first_fixed}{', which was yanked' * (str(leak.first_fixed) in leak.entry.yanked)}.{needs}"
        )
    return f"Not fixed in any release measured, up to {leak.last_bad}.{needs}"


def _inside(bisection: Bisection, leak: KnownLeak, figures: Mapping[Version, str], version: Version) -> Said:
    """`figures` has the rate or the peak of each release in the window that was measured."""
    if version in figures:
        text = f"Measured: {figures[version]}."
    else:
        nearest = [*sorted(v for v in figures if v < version)[-1:], *sorted(v for v in figures if v > version)[:1]]
        alike = ((figure, " and ".join(map(str, versions))) for figure, versions in groupby(nearest, figures.get))
        found = ", ".join(f"{figure} in {versions}" for figure, versions in alike)
        text = f"It is inside the window {window_text(leak)}." + f" Measured nearest to it: {found}." * bool(found)
    if bisection.threshold:
        before = [probe for label, probe in bisection.by_version.items() if _release(label) == leak.last_clean]
        rise = "".join(f" {leak.last_clean} needs {phrases.peak(probe)}." for probe in before)
        return Said("peak", f"{text}{rise} {_fix(leak)}")
    shifts = (shift for window in bisection.windows for shift in window.shifts)
    passed = [shift for shift in shifts if leak.first_bad <= _release(shift.after) <= version]
    if passed and (was := passed[-1].rate_before or 0) > (passed[-1].rate_after or 0):
        cut = f"a partial fix in {passed[-1].after}, before which it was {leak.resource.format_rate(was, leak.unit)}"
        return Said("affected", f"{text} That is what is left after {cut}. {_fix(leak)}", is_remainder=True)
    return Said("affected", f"{text} {_fix(leak)}")


def _figure(probe: Probe) -> str:
    return f"a peak of {phrases.peak(probe)}" if probe.limits.peak else phrases.growth(probe)


def _searched(bisection: Bisection, known: KnownBisection, runs: _Runs, answer: Answer) -> Callable[[Version], Said]:
    probes = {_release(label): probe for label, probe in bisection.by_version.items()}
    effect = "has the higher peak" if bisection.threshold else "leaks"
    spans = " and ".join(map(window_text, known.leaks))
    windows = f"The {'higher peak' if bisection.threshold else 'leak'} is in {spans}." * bool(spans)

    def figures(leak: KnownLeak) -> dict[Version, str]:
        if bisection.threshold:
            found = {release: _figure(probe) for release, probe in probes.items() if probe.has_peak}
        else:
            named = {v: p for v, by_place in runs.items() for p in by_place.values() if p.resource == leak.resource}
            rates = {v: probe.rate for v, probe in named.items() if probe.kind == "leak" and probe.rate} | leak.rates
            found = {release: leak.resource.format_rate(rate, leak.unit) for release, rate in rates.items()}
        return {release: figure for release, figure in found.items() if placement(leak, release) == "inside"}

    def say(version: Version) -> Said:
        state, leak = known_status(known, version)
        named = runs.get(version, {})
        if leak and state in ("leaks", "inferred"):
            return _inside(bisection, leak, figures(leak), version)
        if leak and state == "doubted":
            return Said("maybe", f"It is inside the window {window_text(leak)}, but {leak.doubt}.")
        if state == "unblamed" and windows and leaks_anyway(known):
            return Said("clear", f"Measured: {_figure(probes[version])}, for which no release is to blame. {windows}")
        if state == "unblamed":
            why = f"That is a smaller leak than the one in {spans}." if windows else "No release is to blame."
            return Said("leaked", f"Measured: {_figure(probes[version])}. {why}")
        own = {"the bisection": probes[version]} if version in probes and probes[version].kind != "untestable" else {}
        is_news = any(probe.grows or (probe.is_clean and state != "clean") for probe in named.values())
        if is_news or (own and state == "unmeasured" and not bisection.threshold):
            said = _of_runs(named | own)
            return said._replace(text=f"{said.text} {windows}")
        if state == "clean":
            verdict = "" if bisection.threshold else f"{probes[version].kind}, "
            return Said("clear", f"Measured: {verdict}{_figure(probes[version])}.")
        if leak:
            bad, clean = nearest_edge(leak, version)
            if state == "at an edge":
                return Said("maybe", f"It has no verdict, and lies between {clean} (clean) and {bad}, which {effect}.")
            side, end = ("older", "oldest") if version < bad else ("newer", "newest")
            text = f"It is {side} than {bad}, the {end} release measured, which {effect}."
            return Said("older" if version < bad else "open", text)
        if known.unblamed and not (known.clean or known.leaks):
            leaking = {*known.unblamed, *(v for v, by_place in runs.items() if any(p.grows for p in by_place.values()))}
            ends = phrases.from_to(str(min(leaking)), str(max(leaking)))
            return Said(
                "older" if version < min(leaking) else "open", f"Every release that was measured leaks: {ends}."
            )
        return Said("outside", windows or _summary(answer))

    return say


# What the other measurements say


def _of_runs(runs: Mapping[str, Probe]) -> Said:
    by_result: dict[str, list[str]] = {}
    for place, probe in sorted(runs.items(), key=lambda pair: not pair[1].grows):
        result = f"{probe.kind}, {phrases.growth(probe)}," if probe.grows else phrases.kind_and_cause(probe)
        by_result.setdefault(result, []).append(place)
    text = "; ".join(f"{result} in {', '.join(places)}" for result, places in by_result.items())
    grows, is_clean = any(probe.grows for probe in runs.values()), any(probe.is_clean for probe in runs.values())
    level: Level = "mixed" if grows and is_clean else "leaked" if grows else "clear" if is_clean else "maybe"
    return Said(level, f"Measured: {text}.")


def _unsearched(runs: _Runs, answer: Answer) -> Callable[[Version], Said]:
    """With no window, only the measured releases are known, and a leak is taken to go on until it is seen to end."""

    def say(version: Version) -> Said:
        if version in runs:
            said = _of_runs(runs[version])
            # Such a case has shown what the growth is, though its runs alone do not settle it.
            level = "clear" if said.level == "maybe" and answer.outcome == "no leak" else said.level
            return Said(level, f"{said.text} {_summary(answer)}")
        older = max((release for release in runs if release < version), default=None)
        if older and answer.outcome != "no leak" and _of_runs(runs[older]).level == "leaked":
            return Said("open", f"{older}, the last release before it that was measured, leaks.")
        return Said("outside", f"Only {', '.join(map(str, sorted(runs))) or 'a stand-in'} ran. {_summary(answer)}")

    return say


def _other_runs(findings: Iterable[Evidence], package: str) -> _Runs:
    found: _Runs = {}
    for finding in findings:
        probes: Mapping[str, Probe] = {}
        if isinstance(finding, Runs):
            probes = {f"“{run.env}”": run for run in finding.runs}
        elif isinstance(finding, Diff) and not finding.threshold:
            probes = {f"“{run.env}”": run for run in (finding.good, finding.bad)}
        elif isinstance(finding, Bisection) and finding.of_conda and finding.package == package:
            probes = {f"conda's {label}": probe for label, probe in finding.by_version.items()}
        for place, probe in probes.items():
            if probe.kind != "untestable" and not probe.limits.peak and (release := release_in(probe, package)):
                with suppress(InvalidVersion):
                    found.setdefault(_release(release.version), {})[place] = probe
    return found


def histories(
    findings: Sequence[Evidence], answer: Answer, searches: Sequence[tuple[Bisection, KnownBisection]]
) -> Iterator[History]:
    """One for each search of releases, and one for any other package that the workload is about."""
    for bisection, known in searches:
        by_minor = is_by_minor(known)
        runs = {} if by_minor or bisection.threshold else _other_runs(findings, bisection.package)
        releases, companions = sorted({*known.releases, *runs}), {n for leak in known.leaks for n in leak.companions}
        said = tuple(map(_searched(bisection, known, runs, answer), _places(releases)))
        labels, has_window = tuple(map(str, releases)), bool(known.leaks)
        yield History(bisection.package, labels, said, has_window, by_minor, tuple(sorted(companions)))
    culprits = [change.name for finding in findings if isinstance(finding, Diff) for change in finding.culprits]
    of_conda = [finding.package for finding in findings if isinstance(finding, Bisection) and finding.of_conda]
    subjects = {answer.library} if answer.library else {*culprits, *of_conda}
    for package in sorted(subjects - {bisection.package for bisection, _ in searches}):
        runs = _other_runs(findings, package)
        said = tuple(map(_unsearched(runs, answer), _places(sorted(runs))))
        yield History(package, tuple(map(str, sorted(runs))), said)


# The data of the page


def _summary(answer: Answer) -> str:
    return f"{answer.outcome.capitalize()}: {answer.text}"


def _advice(package: str, known: Sequence[KnownBisection]) -> tuple[list[Version], list[tuple[str, str]]]:
    """The package's releases, and the advice and the pin at each of their places."""
    known = [each for each in known if each.entry.package == package]
    releases = sorted({release for each in known for release in each.releases})
    leaks, told = [leak for each in known for leak in each.leaks], []
    # Advice is slow to work out, and changes only at the edge of a window.
    for _, stretch in groupby(_places(releases), lambda version: [placement(leak, version) for leak in leaks]):
        first, *others = stretch
        advice = advice_for(package, first, known)
        told += [(str(advice or ""), package + advice.pin if advice and advice.pin else "")] * (1 + len(others))
    return releases, told


def data(workloads: Iterable[tuple[Answer, Sequence[History]]], known: Sequence[KnownBisection]) -> dict[str, Any]:
    """Sentences repeat, so each is stored once and named by its number."""
    sentences: dict[tuple[str | bool, ...], int] = {}

    def timeline(releases: Iterable[object], said: Iterable[tuple[str | bool, ...]]) -> dict[str, Any]:
        numbers = [sentences.setdefault(sentence, len(sentences)) for sentence in said]
        return {"releases": " ".join(map(str, releases)), "said": numbers}

    packages: dict[str, dict[str, Any]] = {}
    for answer, own in workloads:
        for history in own:
            if (name := canonicalize_name(escape.one_line(history.package))) not in packages:
                packages[name] = {"name": name, "advice": timeline(*_advice(name, known)), "cases": []}
            has_advice = any(said.level == "affected" for said in history.said)
            packages[name]["cases"].append(
                {
                    "name": escape.one_line(answer.name),
                    "page": outputs.case_page(answer.name, "html"),
                    "use": escape.one_line(answer.title),
                    "summary": escape.one_line(_summary(answer)),
                    "hasWindow": history.has_window,
                    # The advice on a window of leaks depends on the release, so the case's own is not used.
                    "advice": "" if has_advice else escape.one_line(answer.advice),
                    "byMinor": history.is_by_minor,
                    "companions": history.companions,
                    **timeline(history.releases, (s._replace(text=escape.one_line(s.text)) for s in history.said)),
                }
            )
    return {"packages": list(packages.values()), "sentences": list(sentences), "otherNames": _OTHER_NAMES}
