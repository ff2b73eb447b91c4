"""Bisect pipe-pickle with leakbisect and with a hand-written nox matrix in turn, then time our own overheads."""

import argparse
import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from uv import find_uv_bin

from leakbisect._corpus.load import load_corpus
from leakbisect._environments import interpreters
from leakbisect._environments.recipe import Recipe
from leakbisect._evidence.probe import machine
from leakbisect._jobs.lab import Job, Lab
from leakbisect._jobs.machine import cores
from leakbisect._probe.limits import Limits
from leakbisect._workload import load_workload

from .common import DRIVER, Quiet, markdown, scratch_folder

CASE = "pipe-pickle"
LEAKBISECT = (sys.executable, "-m", "leakbisect")
# It times itself, so pauses for sampling count and start-up does not. It leaks, so that the probe keeps watching.
SELF_TIMED = """
import time

kept = []

def step():
    global started
    if not kept:
        started = time.perf_counter()
    kept.append(sum(range(1000)))
    if len(kept) == 100_000:
        print("ELAPSED", time.perf_counter() - started, flush=True)
        raise SystemExit
"""


@dataclass(frozen=True)
class Timing:
    seconds: float
    output: str
    peak: int = 0


def timed(command: Sequence[str | Path], variables: dict[str, str], *, watch_memory: bool = False) -> Timing:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started, peak = time.perf_counter(), 0
        with subprocess.Popen(command, env={**os.environ, **variables}, stdout=output, stderr=errors) as process:
            # The peak that wait4 gives would include the installer's and the workload's.
            while watch_memory and process.poll() is None:
                with contextlib.suppress(OSError, IndexError):
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    peak = int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024
                time.sleep(0.01)
        seconds = time.perf_counter() - started
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            words = " ".join(map(str, command))
            raise SystemExit(
                f"{words} ended with {process.returncode}:\n{output.read()[-2000:]}{errors.read()[-2000:]}"
            )
        return Timing(seconds, output.read(), peak)


def _bisection(timing: Timing) -> dict[str, Any]:
    bisection: dict[str, Any] = json.loads(timing.output)["bisections"][0]
    return bisection


@dataclass(frozen=True)
class Race:
    """Each contender builds in `work`, and keeps downloads there too unless they are `cached`."""

    scratch: Path
    python: Path
    releases: str

    @property
    def work(self) -> Path:
        return self.scratch / "work"

    def _variables(self, contender: str, cached: bool) -> dict[str, str]:
        folders = (self.python.parent, Path(find_uv_bin()).parent, os.environ["PATH"])
        return {
            "PATH": os.pathsep.join(map(str, folders)),
            "UV_CACHE_DIR": str((self.scratch if cached else self.work) / f"downloads-{contender}"),
            "LEAKBISECT_CACHE_DIR": str(self.work / "cache"),
            "NUMPY_RANGE": self.releases,
        }

    def _clear(self) -> None:
        shutil.rmtree(self.work, ignore_errors=True)
        self.work.mkdir()

    def baseline(self, *, cached: bool) -> Timing:
        self._clear()
        command = (sys.executable, "-m", "nox", "-f", DRIVER.with_name("noxfile.py"), "--envdir", self.work / "nox")
        timing = timed([*command, "--error-on-missing-interpreters"], self._variables("baseline", cached))
        print(f"  nox matrix: {timing.seconds:.1f} s", file=sys.stderr)
        return timing

    def ours(self, *flags: str, cached: bool, again: bool = False, watch_memory: bool = False) -> Timing:
        if not again:
            self._clear()
        command = (*LEAKBISECT, "bisect", f"numpy{self.releases}", CASE, "--json", "--results", self.work / "results")
        timing = timed([*command, *flags], self._variables("ours", cached), watch_memory=watch_memory)
        print(f"  {' '.join(('leakbisect', *flags))}: {timing.seconds:.1f} s", file=sys.stderr)
        return timing

    def floor(self, versions: Sequence[str]) -> float:
        """Install each release and run the baseline's number of steps on it, on every core, measuring nothing."""
        self._clear()
        variables, uv, script = self._variables("baseline", cached=True), find_uv_bin(), load_corpus().script(CASE)

        def one(version: str) -> None:
            python = self.work / version / "bin" / "python"
            timed([uv, "venv", "--python", self.python, self.work / version], variables)
            timed([uv, "pip", "install", "--python", python, "--only-binary=:all:", f"numpy=={version}"], variables)
            timed([python, DRIVER, "none", script], variables)

        started = time.perf_counter()
        with ThreadPoolExecutor(cores()) as threads:
            list(threads.map(one, versions))
        return time.perf_counter() - started


def sampling_slowdown(scratch: Path, repeat: int) -> float:
    script = scratch / "quick" / "self_timed.py"
    script.parent.mkdir(exist_ok=True)
    script.write_text(SELF_TIMED)
    loop = "from self_timed import step\nwhile True: step()"
    alone = timed([sys.executable, "-c", loop], {"PYTHONPATH": str(script.parent)}).output
    workload = load_workload(script.name, script, script.parent, ())
    job = Job(workload, Recipe(existing=Path(sys.executable)), Limits(), repeat=repeat)
    probed = Lab(Quiet(), fresh=False).measure(job, threading.Event()).output
    with_us, without_us = (float(text.partition("ELAPSED")[2].split()[0]) for text in (probed, alone))
    return with_us / without_us - 1


def _answers(baseline: Timing, ours: Timing) -> str:
    blamed = re.findall(r"numpy (\S+): leak", baseline.output)
    windows = [
        f"{window['first_bad']} to {window['last_bad']} ({'confirmed' if window['confirmed'] else 'not confirmed'})"
        for window in _bisection(ours)["windows"]
    ]
    return f"the baseline blames {', '.join(blamed) or 'nothing'}; leakbisect finds {', '.join(windows) or 'nothing'}"


def _round(race: Race, number: int, uncached: bool) -> dict[str, float]:
    baseline, search = race.baseline(cached=True), race.ours(cached=True)
    again = race.ours(cached=True, again=True)
    exhaustive = race.ours("--all", cached=True)
    figures = {
        "baseline": baseline.seconds,
        "search": search.seconds,
        "again": again.seconds,
        "all": exhaustive.seconds,
    }
    for name, timing in (("search", search), ("all", exhaustive)):
        probes = _bisection(timing)["probes"]
        versions = sorted({probe["version"] for probe in probes if probe["verdict"] != "untestable"})
        figures |= {f"{name} releases": len(versions), f"{name} floor": race.floor(versions)}
    if uncached:
        figures["uncached baseline"] = race.baseline(cached=False).seconds
        figures["uncached search"] = race.ours(cached=False).seconds
    figures["help"] = median(timed([*LEAKBISECT, "--help"], {}).seconds for _ in range(5))
    figures["sampling"] = median(sampling_slowdown(race.scratch, 3 * number + turn) for turn in range(3))
    print(f"Run {number}: {_answers(baseline, search)}.", file=sys.stderr)
    print(", ".join(f"{name} {value:.3g}" for name, value in figures.items()), file=sys.stderr)
    return figures


def _tables(medians: dict[str, float], peak: int) -> str:
    rows = [
        (
            title,
            f"{medians[theirs]:.1f} s",
            f"{medians[ours]:.1f} s",
            f"{medians[theirs] / medians[ours]:.1f}x",
            f"{medians[ours + ' releases']:.0f}" if ours + " releases" in medians else "",
            f"{medians[ours + ' floor']:.1f} s" if ours + " floor" in medians else "",
        )
        for title, theirs, ours in (
            ("find and confirm the window, downloads cached", "baseline", "search"),
            ("the same with nothing downloaded", "uncached baseline", "uncached search"),
            ("`--all`, downloads cached", "baseline", "all"),
        )
        if ours in medians
    ]
    overheads = [
        ("repeating a finished bisection", f"{medians['again']:.2f} s"),
        ("`--help`", f"{medians['help']:.2f} s"),
        ("the harness's peak memory in `--all`", f"{peak / 1e6:.0f} MB"),
        ("slowdown of a quick workload by sampling", f"{medians['sampling']:.1%}"),
    ]
    header = ("job", "nox matrix", "leakbisect", "ratio", "releases measured", "floor")
    floor = "The floor installs those releases and runs the baseline's steps on each, on every core, measuring nothing."
    return "\n\n".join((markdown(header, rows), floor, markdown(("overhead", "measured"), overheads)))


def main(argv: list[str]) -> int:
    case = load_corpus().cases[CASE]
    assert case.bisect
    parser = argparse.ArgumentParser(prog="nox -s bench -- speed", description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="rounds to take medians over (default: %(default)s)")
    parser.add_argument("--range", default=case.bisect.range, help="numpy releases (default: %(default)s)")
    parser.add_argument("--cached-only", action="store_true", help="leave out the row that downloads everything")
    options = parser.parse_args(argv)
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    # Found once for both contenders, so that neither is timed fetching an interpreter.
    python = interpreters.find(case.python, (), threading.Event()).executable
    figures = defaultdict(list)
    with scratch_folder() as scratch:
        race = Race(scratch, python, options.range)
        print("Filling the download caches.", file=sys.stderr)
        race.baseline(cached=True)
        peak = race.ours("--all", cached=True, watch_memory=True).peak
        for number in range(1, options.runs + 1):
            for name, value in _round(race, number, not options.cached_only).items():
                figures[name].append(value)
    print(f"{CASE}, numpy{options.range}; medians of {options.runs} runs on {machine()}.\n")
    print(_tables({name: median(values) for name, values in figures.items()}, peak))
    return 0
