"""A bisection as a bug report, to be pasted into a tracker."""

import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace

from .._model.contents import Contents
from .._model.findings import Bisection
from .._model.probe import Probe
from . import bisection_phrases, exhibits, phrases
from .bisection_blocks import commits, edge_details, edge_figure, edge_probes, release_table, telling_rows
from .blocks import Block, Bullets, Code, Heading, Span, line

# PEP 723's own pattern, for the one type of block.
_METADATA = re.compile(r"(?m)^# /// script\r?\n(?:^#(?: .*|\r)?\n)*^# ///\r?$\n?")
_FORMS = {
    "step": "leakbisect calls the script's step() in a loop and watches every process. "
    "To see the growth without leakbisect, call step() in a loop yourself.",
    "run": "leakbisect calls the script's run(tick) and watches every process. "
    "To see the growth without leakbisect, call run(lambda n=1: None).",
}


def with_metadata(source: str, contents: Contents) -> str:
    """The script under a PEP 723 block that pins what was measured, in place of any block that it had."""
    pins = [f"#     {json.dumps(f'{name}=={version}')},\n" for name, version in contents.versions.items()]
    python = json.dumps(f"=={'.'.join(contents.python.split('.')[:2])}.*")
    block = f"# /// script\n# requires-python = {python}\n# dependencies = [\n{''.join(pins)}# ]\n# ///\n"
    body = _METADATA.sub("", source.removeprefix("\ufeff"))
    return block + re.sub(r"\A#!.*\n", "", body)


def _subject(bisection: Bisection) -> Probe | None:
    """The probe to reproduce: the newest release that is known to leak, else the newest that ran."""
    if bisection.windows:
        return bisection.probes[bisection.windows[-1].last_bad]
    return next((p for p in reversed(bisection.probes.values()) if p.verdict.kind != "untestable"), None)


def _title(bisection: Bisection) -> str:
    if not bisection.windows:
        return f"Bisection of {bisection.package}{bisection.range} with {bisection.about.name}"
    spans = (
        " to ".join(dict.fromkeys([w.first_bad, w.last_bad])) if w.first_fixed else f"{w.first_bad} and later"
        for w in bisection.windows
    )
    what = bisection.windows[0].resource.noun
    if all(window.is_doubted for window in bisection.windows):
        what = f"unconfirmed {what}"
    return f"{what[0].upper()}{what[1:]} leak with {bisection.package} {' and '.join(spans)}"


def _run_command(name: str, probe: Probe, as_script: bool) -> list[str]:
    limits = probe.limits
    words = ["leakbisect", "run", f"./{name}" if name.startswith("-") else name]
    words += ["--as-script"] * as_script
    words += ["--budget", f"{limits.budget:g}"] if limits.budget else []
    words += ["--horizon", str(limits.horizon)] if limits.horizon else []
    words += ["--network"] * limits.network
    words += [word for variable in probe.variables for word in ("--setenv", variable)]
    return [*words, "--", *probe.arguments] if probe.arguments else words


def _reproduction(bisection: Bisection) -> Iterator[Block]:
    about, probe = bisection.about, _subject(bisection)
    contents = probe.contents if probe else None
    yield Heading(2, "To reproduce")
    yield line(
        f"Save this as {about.script_name}." + " Its header pins the packages that were measured." * bool(contents)
    )
    yield Code(with_metadata(about.source, contents) if contents else about.source, "python")
    if about.neighbours:
        yield line(f"It needs files from its own folder, among them: {', '.join(about.neighbours)}.")
    unpinned = (
        [f"{p.name} {p.version} ({p.source})" for p in contents.packages if p.source != "index"] if contents else []
    )
    if unpinned:
        yield line(f"The header cannot name these, which were installed too: {', '.join(unpinned)}.")
    # A case may need settings that a header cannot hold, and it ships with leakbisect.
    if probe and contents and not about.is_case:
        yield line("With leakbisect installed, this builds that environment and measures the script:")
        yield Code(shlex.join(_run_command(about.script_name, probe, "--as-script" in bisection.command)), "sh")
    else:
        yield line("With leakbisect installed, this builds each environment and repeats the search:")
        yield Code(shlex.join(bisection.command), "sh")
    form = re.search(r"(?m)^def (step(?=\(\))|run(?=\(tick))", about.source)
    if form and probe and probe.verdict.unit == "step":
        yield line(_FORMS[form[1]])


def upstream_report(bisection: Bisection) -> Iterator[Block]:
    about, probe = bisection.about, _subject(bisection)
    yield Heading(1, _title(bisection))
    yield line(Span(bisection_phrases.sentence(bisection), "strong"))
    if probe and probe.verdict.kind == "leak":
        verdict = probe.verdict
        yield line(
            f"With the script below, the process {phrases.where(verdict)} grows by {phrases.growth(verdict)}, "
            f"steadily over {phrases.horizon(verdict)}."
        )
    if about.stand_in:
        yield line(Span("A stand-in, not an exact reproduction:", "strong"), about.stand_in)
    yield from (replace(figure, path=f"../../{figure.path}") for figure in edge_figure(bisection))
    yield release_table(bisection, telling_rows(bisection))
    if avoidance := bisection_phrases.avoidance(bisection):
        yield line(f"Workaround: require {avoidance}")
    yield from _reproduction(bisection)
    yield Heading(2, "How it was checked")
    method = "Each release ran in fresh processes, in an environment of its own."
    yield Bullets(list(map(line, [method, *commits(bisection), *bisection_phrases.explanations(bisection)])))
    yield from edge_details(bisection)
    yield from exhibits.packages(edge_probes(bisection))
    if about.is_case:
        yield line(exhibits.when_and_where(bisection.probes.values()))
    else:
        yield from exhibits.provenance(bisection.command, bisection.probes.values())
