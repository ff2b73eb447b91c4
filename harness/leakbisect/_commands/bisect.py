"""`bisect`: from a package and a target to a finding."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from .._axes.releases import Candidates, find_candidates
from .._compare.edges import confirm
from .._compare.sweep import Sweep
from .._corpus.load import load_corpus, nearest
from .._environments.recipe import merge_requirements
from .._errors import InputError
from .._measure.job import Progress
from .._model.contents import PYTHON
from .._model.findings import Answer, Bisection, Edge, ReleaseRow, Shift, Status, Window
from .._model.verdict import Verdict
from .._search.outcomes import rate
from .._search.specifier import excluding
from .._search.windows import Interval, find_plateaus
from .expectations import check_bisection
from .targets import Target, about, case_target, make_job
from .workbench import Workbench


@dataclass(frozen=True)
class BisectRequest:
    package: str
    specifier: SpecifierSet
    extras: tuple[str, ...] = ()
    good: str | None = None
    bad: str | None = None
    exhaustive: bool = False
    prereleases: bool = False


def parse_spec(text: str) -> BisectRequest:
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        requirement = None
    if requirement is None or requirement.url or text.endswith(".py"):
        raise InputError(f"{text!r} is not a package to bisect. Write it first, like numpy or 'numpy>=1.14,<1.22'.")
    return BisectRequest(canonicalize_name(requirement.name), requirement.specifier, tuple(sorted(requirement.extras)))


def cases_for(package: str, slow: bool, progress: Progress) -> list[Target]:
    """The cases that bisect a package: quick ones first, each group in the order of envs.yaml."""
    corpus = load_corpus()
    bisected = {name: case.bisect.package for name, case in corpus.cases.items() if case.bisect}
    names = sorted((name for name in bisected if bisected[name] == package), key=lambda name: corpus.cases[name].slow)
    if not names:
        raise InputError(
            f"no case bisects {package}.{nearest(package, list(bisected.values()))} Give your own script: "
            f"leakbisect bisect {package} script.py. `leakbisect list` shows the cases."
        )
    quick = [name for name in names if not corpus.cases[name].slow]
    if quick and not slow and quick != names:
        progress.note(f"Left for --slow: {', '.join(names[len(quick) :])}.")
        names = quick
    return [case_target(corpus, name) for name in names]


def _window(span: Interval, found: Candidates, verdicts: dict[int, Verdict], edges: tuple[Edge, ...] = ()) -> Window:
    names = [str(candidate.version) for candidate in found.in_range]
    return Window(
        span.resource,
        None if span.last_clean is None else names[span.last_clean],
        names[span.first_bad],
        names[span.last_bad],
        None if span.first_fixed is None else names[span.first_fixed],
        tuple(names[position] for gap in span.gaps(len(names)) for position in gap),
        tuple(
            Shift(names[a], names[b], rate(verdicts[a], span.resource), rate(verdicts[b], span.resource))
            for a, b in span.shifts
        ),
        edges,
    )


def _notes(
    question: BisectRequest, found: Candidates, verdicts: dict[int, Verdict], spans: list[Interval]
) -> Iterator[str]:
    for flag, hint, expected in (("--good", question.good, False), ("--bad", question.bad, True)):
        if hint and (position := found.position(hint)) in verdicts:
            verdict = verdicts[position]
            is_bad = any(s.first_bad <= position <= s.last_bad for s in spans) if spans else verdict.kind == "leak"
            if is_bad != expected or verdict.kind in ("untestable", "inconclusive"):
                yield f"{flag} {hint} did not hold: its verdict is {verdict.kind}. The search went by the measurements."
    if found.package != PYTHON and not any(candidate.released for candidate in found.in_range):
        yield "The index gives no dates, so other packages were resolved as of today."


def _answer(spans: list[Interval], verdicts: dict[int, Verdict], complete: bool) -> Answer:
    if spans:
        return "windows"
    if not complete:
        return "could not tell"
    kinds = {verdict.kind for verdict in verdicts.values()} - {"untestable"}
    if kinds == {"leak"} and verdicts[min(verdicts)].kind == "untestable":
        return "could not tell"  # the oldest may be the clean one
    return "leaks alike" if kinds == {"leak"} else "could not tell" if "leak" in kinds else "no leak"


def bisect_target(target: Target, question: BisectRequest, bench: Workbench, command: tuple[str, ...]) -> Bisection:
    package, case = question.package, target.case
    stated = case.bisect if case and case.bisect and case.bisect.package == package else None
    specifier = question.specifier if str(question.specifier) or not stated else SpecifierSet(stated.range)
    base = replace(make_job(target, bench.options, bench.local.progress, stated, to_vary=True), bisected=package)
    if question.extras:
        extras = [f"{package}[{','.join(question.extras)}]"]
        base = replace(
            base,
            recipe=replace(base.recipe, requirements=merge_requirements(base.recipe.requirements, extras)),
        )
    index = bench.local.builder.index(base.recipe)
    hints = [hint for hint in (question.bad, question.good) if hint]
    found = find_candidates(package, specifier, base.recipe, index, hints, question.prereleases)
    field = found.field(hints, question.exhaustive or bool(stated and stated.all))
    if len(field.hints) < len(hints):
        raise InputError(f"--good and --bad are both {question.good}. Give two different releases.")
    bench.local.progress.note(
        f"{target.name}: {len(field.testable)} testable releases of {package}{_ordered(specifier)}."
    )
    pool = bench.pool([base])
    sweep = Sweep(base, found, field, pool)
    spans = sweep.run()
    probes, verdicts = sweep.probes(), sweep.verdicts()
    windows = tuple(
        _window(span, found, verdicts, tuple(confirm(border, pool, index) for border in sweep.borders(span)))
        for span in spans
    )
    upheld = (span for span, window in zip(spans, windows, strict=True) if not window.is_doubted)
    inside = {position for span in upheld for position in range(span.first_bad, span.last_bad + 1)}

    def status(position: int) -> Status:
        if position in probes:
            return "measured"
        return (
            "not installable"
            if position not in field.testable
            else "inferred leak"
            if position in inside
            else "not measured"
        )

    kinds = {verdict.kind for verdict in verdicts.values()}
    complete = len(probes) == len(field.testable) and "inconclusive" not in kinds and kinds != {"untestable"}
    by_minor = package == PYTHON and len(found.known[0].release) == 2
    bisection = Bisection(
        about(target, base),
        command,
        package,
        _ordered(specifier),
        _answer(spans, verdicts, complete),
        tuple(
            ReleaseRow(str(c.version), status(p), c.released, c.yanked, probes.get(p))
            for p, c in enumerate(found.in_range)
        ),
        windows,
        () if spans else tuple(_window(span, found, verdicts) for span in find_plateaus(verdicts)),
        complete,
        excluding({found.in_range[position].version for position in inside}, found.known, by_minor),
        tuple(_notes(question, found, verdicts, spans)),
    )
    is_as_stated = not (
        str(question.specifier) or question.prereleases or bench.options.env or bench.options.changes_the_experiment
    )
    return (
        check_bisection(bisection, stated.expect)
        if stated and stated.expect is not None and is_as_stated
        else bisection
    )


def _ordered(specifier: SpecifierSet) -> str:
    """As people write it, with the lower bound first."""
    return ",".join(sorted(map(str, specifier), key=lambda clause: (not clause.startswith(">"), clause)))
