"""A bisection along any axis: the sweep, the check of each edge, and what they come to."""

from collections.abc import Iterator, Mapping

from .._axes.axis import Axis, Point
from .._measure.pool import Pool
from .._model.findings import About, Bisection, BisectionAnswer, Edge, ReleaseRow, ReleaseStatus, Shift, Window
from .._model.probe import Probe
from .._model.remark import Remark, remark
from .._model.verdict import Verdict
from .._releases.index import Index
from .._search.outcomes import rate
from .._search.windows import Interval, find_plateaus, find_windows
from .edges import check_edge
from .sweep import Sweep, verdicts_of


def _window(interval: Interval, axis: Axis, verdicts: dict[int, Verdict], edges: tuple[Edge, ...] = ()) -> Window:
    names, resource = [point.label for point in axis.points], interval.resource
    return Window(
        resource,
        None if interval.last_clean is None else names[interval.last_clean],
        names[interval.first_bad],
        names[interval.last_bad],
        None if interval.first_fixed is None else names[interval.first_fixed],
        tuple(names[position] for gap in interval.gaps(len(names)) for position in gap),
        tuple(
            Shift(names[a], names[b], rate(verdicts[a], resource), rate(verdicts[b], resource))
            for a, b in interval.shifts
        ),
        edges,
    )


def _wrong_hints(
    hints: Mapping[str, str], axis: Axis, verdicts: dict[int, Verdict], intervals: list[Interval]
) -> Iterator[Remark]:
    for hint, label in hints.items():
        if verdict := verdicts.get(position := axis.position(label)):
            is_inside = any(interval.first_bad <= position <= interval.last_bad for interval in intervals)
            is_bad = is_inside if intervals else verdict.kind == "leak"
            if is_bad != (hint == "bad") or verdict.is_undecided:
                yield remark("hint did not hold", hint=hint, version=label, verdict=verdict.kind)


def _answer(intervals: list[Interval], verdicts: dict[int, Verdict], complete: bool) -> BisectionAnswer:
    if intervals:
        return "windows"
    if not complete:
        return "could not tell"
    kinds = {verdict.kind for verdict in verdicts.values()} - {"untestable"}
    if kinds == {"leak"} and verdicts[min(verdicts)].kind == "untestable":
        return "could not tell"  # the oldest may be the clean one
    return "leaks alike" if kinds == {"leak"} else "could not tell" if "leak" in kinds else "no leak"


def _row(point: Point, probe: Probe | None, is_in_a_window: bool) -> ReleaseRow:
    status: ReleaseStatus = "measured"
    if not point.is_testable:
        status = "not installable"
    elif probe is None:
        status = "inferred leak" if is_in_a_window else "not measured"
    return ReleaseRow(point.label, status, point.released, point.yanked, probe)


def bisect_along(
    axis: Axis,
    subject: About,
    pool: Pool,
    index: Index,
    good: str | None = None,
    bad: str | None = None,
    exhaustive: bool = False,
) -> Bisection:
    """`good` and `bad` are measured first, and never taken on trust. The command and range are the caller's to add."""
    sweep = Sweep(axis, [axis.position(hint) for hint in (bad, good) if hint], exhaustive, pool)
    probes = sweep.run()
    verdicts = verdicts_of(probes)
    intervals = find_windows(verdicts)
    windows = tuple(
        _window(interval, axis, verdicts, tuple(check_edge(b, axis, pool, index) for b in sweep.boundaries(interval)))
        for interval in intervals
    )
    upheld = (interval for interval, window in zip(intervals, windows, strict=True) if not window.is_doubted)
    inside = {position for interval in upheld for position in range(interval.first_bad, interval.last_bad + 1)}
    kinds = {verdict.kind for verdict in verdicts.values()}
    has_all = len(probes) == sum(point.is_testable for point in axis.points)
    complete = has_all and "inconclusive" not in kinds and kinds != {"untestable"}
    hints = {hint: label for hint, label in (("good", good), ("bad", bad)) if label}
    return Bisection(
        subject,
        command=(),
        package=axis.name,
        range="",
        answer=_answer(intervals, verdicts, complete),
        releases=tuple(_row(point, probes.get(p), p in inside) for p, point in enumerate(axis.points)),
        windows=windows,
        plateaus=() if intervals else tuple(_window(plateau, axis, verdicts) for plateau in find_plateaus(verdicts)),
        complete=complete,
        specifier=axis.excluding([axis.points[position].label for position in inside]),
        notes=(*_wrong_hints(hints, axis, verdicts, intervals), *axis.remarks()),
    )
