"""Writes a results folder's generated files from its evidence. The same evidence always gives the same bytes."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ..._corpus import known_leaks
from ..._corpus.indexing import entry_of
from ..._corpus.known_leaks import KnownBisection
from ..._model.evidence import Evidence, Results
from ..._model.explanation import Explanation
from ..._model.findings import Bisection, Runs
from ..._model.probe import probes_in
from .. import answers, markup, outputs
from ..blocks import Figure
from ..charts import svg, windows
from ..findings.workload import workload_page
from ..today import Today
from . import case_page, datasets, frame, index_page, lookup, memo, overview
from .memo import Contribution, Rendered, RenderingMemo
from .reproducer import of_runs, reproducer
from .upstream import upstream_report


def publish(results: Results) -> list[str]:
    """Like `render`, but reads and renders only the workloads that changed since the last time."""
    earlier = memo.load(results.folder)
    return [] if _is_current(results, earlier) else render(results, earlier)


def render(results: Results, earlier: RenderingMemo | None = None) -> list[str]:
    """Renders every workload, but for those that have not changed since the `earlier` rendering.

    Returns a sentence on each piece of evidence that could not be read, and each file that was in the way.
    """
    folder = results.folder
    with results.locked():
        # Taken first, so that a file which is edited meanwhile does not count as rendered.
        read = memo.stamps(folder, (path.relative_to(folder).as_posix() for path in results.files()))
        rendered = (earlier or RenderingMemo()).workloads.items()
        intact = {name: each for name, each in rendered if memo.are_unchanged(folder, each.read | each.written)}
        today = Today(folder, (entry for workload in intact.values() for entry in workload.contribution.entries))
        workloads = {
            name: workload
            for name, workload in intact.items()
            if all(today.stamp(package) == stamp for package, stamp in workload.advised.items())
        }
        changed, problems = _changed_evidence(results, workloads)
        obstructed = set()
        for name, stored in changed.items():
            evidence = {path: today.updated(finding) for path, finding in stored.items()}
            files, contribution = _render_workload(folder, evidence)
            if in_the_way := outputs.write(folder, files):
                problems += in_the_way
                obstructed.add(name)
            names = (path.relative_to(folder).as_posix() for path in evidence)
            sources = {path: read.get(path, "") for path in names}
            advised = {f.package: today.stamp(f.package) for f in evidence.values() if isinstance(f, Bisection)}
            workloads[name] = Rendered(contribution, sources, memo.stamps(folder, files), advised)
        shared = _shared_files([workload.contribution for workload in workloads.values()], today.known)
        problems += outputs.write(folder, shared)
        outputs.remove_all_but(folder, {*shared, *(name for each in workloads.values() for name in each.written)})
        complete = {name: workload for name, workload in workloads.items() if name not in obstructed}
        memo.save(folder, RenderingMemo(memo.code(), complete, memo.stamps(folder, shared), bool(problems)))
        return problems


def report_path(results: Results, bisection: Bisection) -> Path:
    """Where `publish` puts the report to file upstream."""
    return results.folder / outputs.report(bisection)


def _is_current(results: Results, earlier: RenderingMemo) -> bool:
    workloads, folder = earlier.workloads.values(), results.folder
    return (
        not earlier.had_problems
        and {folder / name for workload in workloads for name in workload.read} == set(results.files())
        and all(memo.are_unchanged(folder, workload.read | workload.written) for workload in workloads)
        and memo.are_unchanged(folder, earlier.written)
    )


def _changed_evidence(results: Results, kept: dict[str, Rendered]) -> tuple[dict[str, dict[Path, Evidence]], list[str]]:
    """The evidence of each workload that is not in `kept`. A workload that has gained a file is removed from it."""
    covered = {results.folder / name for workload in kept.values() for name in workload.read}
    evidence, problems = results.read(path for path in results.files() if path not in covered)
    for name in {finding.about.name for finding in evidence.values()} & kept.keys():
        evidence |= results.read(results.folder / path for path in kept.pop(name).read)[0]
    grouped: dict[str, dict[Path, Evidence]] = {}
    for path in filter(evidence.__contains__, results.files()):
        grouped.setdefault(evidence[path].about.name, {})[path] = evidence[path]
    return grouped, problems


# Which files there are


def _render_workload(folder: Path, evidence: Mapping[Path, Evidence]) -> tuple[dict[str, str], Contribution]:
    """The text of its own files by their paths, and its share of the files that cover all workloads."""
    [findings] = answers.by_workload(evidence.values()).values()
    about, answer = answers.newest_about(findings), answers.answer(findings)
    page = workload_page(findings, answer)
    bisections = {path: finding for path, finding in evidence.items() if isinstance(finding, Bisection)}
    explanations = [finding for finding in findings if isinstance(finding, Explanation)]
    files = {block.path: svg.standalone(block.draw()) for block in page.blocks if isinstance(block, Figure)}
    reproduced = list(bisections.values())
    if about.is_case and not reproduced:
        reproduced = [of_runs(finding) for finding in findings if isinstance(finding, Runs)]
    # No release of the user's own code can be installed.
    files |= {outputs.reproducer(each): reproducer(each) for each in reproduced if not each.of_commits}
    reports = {outputs.report(each): list(upstream_report(each, explanations)) for each in bisections.values()}
    files |= {path: markup.to_markdown(report) for path, report in reports.items()}
    files[outputs.case_page(about.name)] = case_page.markdown(page, reports.values())
    files[outputs.case_page(about.name, "html")] = case_page.html(page, answer, reproduced, reports)
    entries, lanes, searches = [], [], []
    for path, bisection in bisections.items():
        if not bisection.is_of_releases:
            lanes += [windows.lane(bisection)] if bisection.of_conda == "builds" else []
            continue
        entry = entry_of(bisection, about, folder, path)
        searches.append((bisection, known := known_leaks.parsed(entry)))
        lanes.append(windows.lane(bisection, None if bisection.threshold else known))
        if not bisection.threshold:
            entries.append(entry)
            files |= datasets.osv_files(entry)
    records = list(map(datasets.csv_record, answers.summary_rows(findings)))
    histories = list(lookup.histories(findings, answer, searches))
    times = [probe.measured for probe in probes_in(tuple(findings))] + [each.measured for each in explanations]
    return files, Contribution(answer, records, entries, lanes, histories, min(times).date().isoformat())


def _shared_files(workloads: Sequence[Contribution], known: Sequence[KnownBisection]) -> dict[str, str]:
    workloads = sorted(workloads, key=lambda workload: answers.sort_key(workload.answer))
    entries = [entry for workload in workloads for entry in workload.entries]
    return {
        known_leaks.FILE: known_leaks.index_text(entries, outputs.generated_notice(known_leaks.FILE)),
        outputs.CSV: datasets.csv_text(record for workload in workloads for record in workload.csv),
        outputs.PAGE: index_page.page(workloads, known),
        outputs.STYLE: frame.asset("page.css"),
        outputs.TABLE: markup.to_markdown(overview.readme(workloads)),
    }
