"""A bisection's reproducer: one script that runs the workload and prints its growth, with nothing of ours.

The user's files are embedded as strings and written out to run. So they keep their names, their main blocks and their
`__future__` imports, a spawned child can import them, and none of their names clashes with the measuring code.
"""

import json
import math
import re
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from string import Template

from ..._model.change import PYTHON
from ..._model.findings import Bisection, ReleaseRow, Runs, Start, WorkloadInfo
from ..._model.meters import FDS, MEMORY, Resource, meters_of
from ..._model.probe import Contents, Probe
from ..._privacy import PLACEHOLDER
from ..._units import MIB
from ..._workload.forms import form_of, parse
from .. import conda, escape
from . import templates

_ROWS = 10
# Resident memory is coarser than the heap's counters, so a small leak is given longer than its probe took.
_CLEARLY_VISIBLE = 4  # times `Resource.notable`
_LONGEST_WAIT, _SHORTEST_SCRIPT = 60, 5  # seconds
# A first run compiles its imports, and they must be over before the second half.
_SET_UP_FACTOR = 4
_DEFAULT_LENGTH = {"step": 1000, "second": 30}

# PEP 723's own pattern, for the one type of block.
_METADATA = re.compile(r"(?m)^# /// script[ \t]*\n(?:^#(?:[ \t].*)?\n)*^# ///[ \t]*$\n?")
_ENCODING = re.compile(r"\A((?:.*\n)??[ \t\f]*#.*?coding[:=][ \t]*)[-\w.]+")
_WIDTH = 110


# The plan


@dataclass(frozen=True)
class Plan:
    """What a reproducer runs, and for how long."""

    form: str
    """A key of `templates.WORK`."""
    resource: Resource
    length: int
    every: float
    """The interval between two lines of output."""
    most: float = 0
    """A memory cap. A plain script is not paused between samples, so it is also stopped once it holds this much."""
    growth: float | None = None
    """What a leak comes to in the second half, at the rate of its probe."""
    in_shared_files: bool = False

    @property
    def unit(self) -> str:
        return {"script": "second", "rounds": "run"}.get(self.form, "step")


def release_to_reproduce(bisection: Bisection) -> tuple[str, Probe]:
    """The newest release that is known to leak, else the newest that ran."""
    probes = bisection.by_version
    if bisection.windows:
        version = bisection.windows[-1].last_bad
    else:
        version = max(reversed(probes), key=lambda version: probes[version].kind != "untestable")
    return version, probes[version]


def of_runs(runs: Runs) -> Bisection:
    """Named environments in the shape that a reproducer is made from: a search of one, which grows if any does."""
    run = max(runs.runs, key=lambda run: (run.grows, run.kind != "untestable"))
    return Bisection(
        about=runs.about,
        command=(),
        package="environment",
        range="",
        answer="could not tell",
        specifier="",
        complete=False,
        windows=(),
        plateaus=(),
        releases=(ReleaseRow(run.env, "measured", probe=run),),
    )


def clean_release(bisection: Bisection) -> str | None:
    """A clean release next to the last window, with the same Python if there is one."""
    bad, window = release_to_reproduce(bisection)[1].contents, bisection.windows[-1]
    for version in filter(None, (window.first_fixed, window.last_clean)):
        clean = bisection.by_version[version].contents
        # The pins of one Python may not install on another.
        if clean and bad and (bisection.package == PYTHON or clean.minor == bad.minor):
            return version
    return None


def _form(about: WorkloadInfo, probe: Probe) -> str:
    if probe.unit == "second":
        return "rounds" if probe.series and probe.series.rounds else "script"
    if about.start:
        return "step"
    source = about.source
    form = form_of(source.encode(), parse(source.encode()))
    if form == "run" and re.search(r"(?m)^async def run\(", source):
        return "async run"
    return "step" if form == "script" else form


def _round_up(number: float) -> int:
    """Rounds up to two digits, as a person would."""
    digit: int = 10 ** max(len(str(int(number))) - 2, 0)
    return math.ceil(number / digit) * digit


def _length(probe: Probe, resource: Resource, rate: float) -> float:
    """How long to run, in the probe's unit: until the leak is unmistakable, and no less than it took to show."""
    if not (rate and probe.series):
        return probe.length
    start = probe.started_at or 0
    longest = probe.length
    if probe.ending in ("settled", "budget"):
        affordable = probe.length * _LONGEST_WAIT / max(probe.series.measured_seconds(), 1)
        longest = max(probe.length, min(start + 2 * _CLEARLY_VISIBLE * resource.notable / rate, affordable))
    return min(max(start + resource.plenty["scan"] / rate, probe.shown_at or 0), longest)


def plan_for(bisection: Bisection) -> Plan:
    _, probe = release_to_reproduce(bisection)
    series, form = probe.series, _form(bisection.about, probe)
    resource = bisection.windows[-1].resource if bisection.windows else probe.resource or MEMORY
    if resource not in templates.AMOUNTS:
        resource = MEMORY  # whatever else leaks usually takes some memory with it
    if not (series and probe.length):
        length = _DEFAULT_LENGTH[probe.unit]
        return Plan(form, resource, length, length // _ROWS, resource.plenty["full"])
    # The verdict may name another resource than the window, where both leak.
    own = probe.growth(resource) or probe
    rate = (own.rate or 0) if (own.kind, own.resource) == ("leak", resource) else 0
    units = _length(probe, resource, rate)
    growth = rate * units / 2 or None
    in_files = any(track.number < 0 and track.label == own.process for track in series.processes)
    if form != "script":
        steps = units * series.rounds / probe.length if form == "rounds" else units
        every = _round_up(max(steps / _ROWS, 1))
        return Plan(form, resource, every * _ROWS, every, growth=growth, in_shared_files=in_files)
    held = max(map(sum, zip(*map(series.total, meters_of(resource)), strict=True)))
    most = max(2 * held, 2 * (probe.peak or 0) * resource.in_bytes, resource.plenty["full"])
    if probe.ending == "finished":
        seconds = math.ceil(series.seconds[-1])
        return Plan(form, resource, max(_ROWS * seconds, _LONGEST_WAIT), seconds / _ROWS, most, growth, in_files)
    seconds = _round_up(max(_SET_UP_FACTOR * series.set_up_seconds() + units, _SHORTEST_SCRIPT))
    return Plan(form, resource, seconds, seconds / _ROWS, most, growth, in_files)


def short_plan(bisection: Bisection, seconds: float) -> tuple[Plan, bool]:
    """The plan for a trial that works for about that long, and whether the leak must show in it."""
    plan, (_, probe) = plan_for(bisection), release_to_reproduce(bisection)
    if not (probe.series and probe.length):
        return plan, False
    if plan.form == "script":  # its imports take any time, and grow on both sides
        length = min(plan.length, math.ceil(2 * probe.series.set_up_seconds() + seconds))
        return replace(plan, length=length, every=length / _ROWS), False
    done = probe.series.rounds if plan.form == "rounds" else probe.length
    share = min(seconds * done / max(probe.series.measured_seconds(), 1e-3) / plan.length, 1)
    growth, enough = 0 if probe.started_at else plan.growth or 0, _CLEARLY_VISIBLE * plan.resource.notable
    every = max(math.ceil(plan.every * min(share, 8 * enough / (growth or 1))), 1)
    return replace(plan, length=every * _ROWS, every=every), growth * every / plan.every >= enough


# The text


def _string(text: str) -> str:
    literal = ascii(text)
    return f'"{literal[1:-1]}"' if '"' not in text else literal


def _strings(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(_string, texts))}]"


def _file_text(source: str) -> str:
    """A string literal for a file, which reads like the file where it can."""
    source = re.sub(r"\r\n?", "\n", source.removeprefix("\ufeff"))
    source = _ENCODING.sub(r"\1utf-8", _METADATA.sub("", source)).rstrip("\n") + "\n"
    # An installer would take a line such as `# /// script` for a second header.
    if escape.plain(source) == source and not re.search(r"(?m)^# /// ", source):
        for quotes in ("'''", '"""'):
            if quotes not in source:
                # Without the first line break, so that lines keep their numbers.
                return f"r{quotes}\n{source}{quotes}[1:]" if "\\" in source else f"{quotes}\\\n{source}{quotes}"
    text = source.replace("\\", "\\\\").replace("'''", r"\'\'\'").replace("# /// ", r"\x23 /// ")
    text = "".join(char if char.isprintable() or char in "\n\t" else ascii(char)[1:-1] for char in text)
    return f"'''\\\n{text}'''"


def _header(contents: Contents, versions: dict[str, str], with_patch: bool) -> str:
    """The PEP 723 block, which pins what was measured."""
    if conda.match_specs(contents):  # which it cannot name
        return "# Install with:\n" + "".join(f"#   {command}\n" for command in conda.install_commands(contents))
    python = contents.python if with_patch else "{}.{}.*".format(*contents.minor)
    listed = ", ".join(json.dumps(f"{name}=={version}") for name, version in versions.items())
    lines = textwrap.wrap(listed, _WIDTH, break_long_words=False, break_on_hyphens=False)
    if len(lines) > 1:
        listed = "".join(f"\n#     {line}" for line in lines) + ",\n# "
    return f"# /// script\n# requires-python = {json.dumps(f'=={python}')}\n# dependencies = [{listed}]\n# ///\n"


def _script_name(about: WorkloadInfo) -> str:
    """The script's own name, if it can be imported by that or if a command names it."""
    if about.start and about.start.form != "script":
        return templates.CELLS if about.start.form == "notebook" else about.script_name
    is_fit = re.fullmatch(r"(?!__)[\w-]+\.py", about.script_name, re.ASCII)
    return about.script_name if is_fit and about.script_name[:-3] not in sys.stdlib_module_names else "the_script.py"


def what_runs(about: WorkloadInfo) -> str:
    return about.name if about.start else _script_name(about)


def files_of(about: WorkloadInfo) -> dict[str, str]:
    """The files that the workload's source names."""
    return {name: text for name, text in ((_script_name(about), about.source), *about.neighbour_sources) if name}


def _files(bisection: Bisection) -> dict[str, str]:
    return dict(bisection.reproduction.files) if bisection.reproduction else files_of(bisection.about)


def pins(bisection: Bisection, contents: Contents) -> dict[str, str]:
    """The versions of the packages that a run was seen to need, or else of all."""
    made = bisection.reproduction
    return {name: version for name, version in contents.versions.items() if not made or name in made.packages}


def left_out(bisection: Bisection) -> list[str]:
    """The script's neighbours that a reproducer does not hold. After a run, it holds all the code that is needed."""
    names = [name for name in bisection.about.neighbours if name not in _files(bisection)]
    return [name for name in names if not (bisection.reproduction and name.endswith(".py"))]


def _redactable(bisection: Bisection) -> dict[str, Sequence[str]]:
    """The texts in which private values may have been replaced by placeholders."""
    start, (_, probe) = bisection.about.start, release_to_reproduce(bisection)
    urls = [start.url] if start and start.url and not start.driver else []
    return {"ARGUMENTS": probe.arguments, "URL": urls, "test": [start.entry] if start and start.form == "test" else []}


def withheld(bisection: Bisection) -> dict[str, str]:
    """For each placeholder, the variable from which a reproducer takes its value."""
    found = (each for texts in _redactable(bisection).values() for text in texts for each in PLACEHOLDER.findall(text))
    return {placeholder: "ARG_" + placeholder[1:-1].upper().replace("-", "_") for placeholder in found}


def _fill_in(bisection: Bisection) -> str:
    lines = {"ARGUMENTS": "ARGUMENTS = list(map(filled, ARGUMENTS))", "URL": "URL = filled(URL)"}
    gaps = (name for name in lines if any(map(PLACEHOLDER.search, _redactable(bisection)[name])))
    return "".join(f"\n    {lines[name]}" for name in gaps)


def measured_quantity(plan: Plan) -> str:
    if plan.in_shared_files:
        return "the machine's shared memory"
    what = "resident memory" if plan.resource.in_bytes else f"number of {plan.resource.noun}s"
    return f"the {what} of all its processes"


def _settings(bisection: Bisection, plan: Plan) -> Iterator[str]:
    _, probe = release_to_reproduce(bisection)
    yield "FILES = {}"
    yield from (f"\nFILES[{_string(name)}] = {_file_text(text)}" for name, text in _files(bisection).items())
    yield ""
    if probe.arguments:
        yield f"ARGUMENTS = {_strings(probe.arguments)}"
    yield from (f"URL = {_string(url)}" for url in _redactable(bisection)["URL"])
    if variables := withheld(bisection):
        yield f"WITHHELD = {json.dumps(variables)}  # set these variables to your own values"
    if probe.variables:
        yield f"VARIABLES = {_strings(probe.variables)}"
    if left_out(bisection):
        yield f"DATA = {_strings(left_out(bisection))}  # not included here"
    yield f"LENGTH, EVERY = {plan.length:_}, {plan.every:_}  # {plan.unit}s in all, and between two lines of output"
    if plan.form == "script":
        most = f"{plan.most / MIB:.0f}  # MiB" if plan.resource.in_bytes else f"{plan.most:.0f}  # {plan.resource}"
        yield f"MOST = {most} at which it is stopped early"


def _client(about: WorkloadInfo, start: Start) -> str:
    if not start.driver:
        return templates.GET
    source = dict(about.neighbour_sources).get(start.driver, "").encode()
    form = form_of(source, parse(source))
    form_name = "async run" if b"async def run(" in source else "step" if form == "script" else form
    module = ascii(start.driver.removesuffix(".py").replace("/", "."))
    return Template(templates.WORK[form_name]).substitute(module=module).replace("def work(", "def send_requests(")


def started_work(about: WorkloadInfo, start: Start, is_repeated: bool) -> str:
    """The function `work` for a workload that is no plain script. It holds the user's words, so it is no template."""
    if start.form == "test":
        return templates.TEST
    preamble, command = templates.RUN_CELLS * (start.form == "notebook"), templates.COMMANDS.get(start.form, "sys.argv")
    if start.url or start.driver:
        return preamble + _client(about, start) + "\n" + Template(templates.SERVER).substitute(command=command)
    if is_repeated:
        return preamble + Template(templates.ROUNDS).substitute(round=templates.ONE_ROUND[start.form])
    return preamble + Template(templates.WORK["script"]).substitute(command=command)


def _functions(bisection: Bisection, plan: Plan) -> str:
    about, (_, probe), resource = bisection.about, release_to_reproduce(bisection), plan.resource
    position = "{position:6.1f} s" if plan.form == "script" else f"{plan.unit} {{position:>10,}}"
    if resource.in_bytes:
        amount, growth = "{amount:,.1f} MiB", "{grown:,.1f} MiB, {rate * 2**20:,.0f} bytes"
    else:
        amount, growth = f"{{amount}} {resource.noun}s", f"{{grown}} {resource.noun}s, {{rate:.3g}}"
    data = "os.listdir(beside)" + " + DATA" * bool(left_out(bisection))
    start, script = about.start, _string(_script_name(about))
    entry = _string(start.entry) if start and start.entry else f"str(folder / {script})"
    is_server = bool(start and (start.url or start.driver))
    work = started_work(about, start, plan.form == "rounds").replace("$", "$$") if start else templates.WORK[plan.form]
    pieces = [work, *[templates.TICK] * (plan.form != "script"), templates.MEASURING]
    pieces += [*[templates.FILL_IN] * bool(withheld(bisection)), templates.MAIN]
    return Template("\n".join(pieces)).substitute(
        status=templates.STATUS_WITH_DESCRIPTORS if resource == FDS else templates.STATUS,
        amount=templates.SHARED_FILES if plan.in_shared_files else templates.AMOUNTS[resource],
        row=f"{position}: {amount}",
        growth=f"{growth} per {plan.unit}",
        module=_string(_script_name(about).removesuffix(".py")),
        command="[sys.executable, *sys.argv]",
        root="server.pid" if is_server else "main_pid",
        entry=f"filled({entry})" if any(map(PLACEHOLDER.search, _redactable(bisection)["test"])) else entry,
        prepare=templates.PREPARE_COMMAND * bool(start and start.form == "command")
        + templates.PREPARE_IMPORTS * bool(start and _files(bisection).keys() - files_of(about).keys()),
        arguments=", *ARGUMENTS" * bool(probe.arguments),
        fill_in=_fill_in(bisection),
        check_variables=templates.CHECK_VARIABLES * bool(probe.variables),
        link_data=Template(templates.LINK_DATA).substitute(data=data) * (not about.is_case),
    )


def _in_a_docstring(text: str) -> str:
    return re.sub(r"[^\w .:\[\]-]", "?", text, flags=re.ASCII)


def reproducer(bisection: Bisection, plan: Plan | None = None) -> str:
    plan, (version, probe) = plan or plan_for(bisection), release_to_reproduce(bisection)
    patch_matters = bisection.package == PYTHON and version.count(".") > 1
    functions = _functions(bisection, plan)
    imports = [f"import {name}" for name in templates.IMPORTS.split() if re.search(rf"(?<![\w.]){name}\.", functions)]
    imports += ["from contextlib import suppress", "from pathlib import Path"]
    header = _header(probe.contents, pins(bisection, probe.contents), patch_matters) if probe.contents else ""
    workload = _in_a_docstring(what_runs(bisection.about))
    docstring = f'"""Runs {workload}, below, and prints {measured_quantity(plan)}. Needs Linux."""'
    return "\n\n".join([header + docstring, "\n".join(imports), "\n".join(_settings(bisection, plan)), functions])
