"""Time `run` on 1,000 quick tests, or screen the releases that screenings.csv lists."""

import argparse
import csv
import json
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from .common import markdown, scratch_folder

SCREENINGS = Path(__file__).with_name("screenings.csv")
LEAKBISECT = (sys.executable, "-m", "leakbisect")
_FILES, _TESTS_IN_A_FILE, _LEAKING_EVERY = 20, 50, 50
_BODIES = (
    "assert json.loads(json.dumps({{'n': [{n}] * 20}}))",
    "assert re.sub('[aeiou]', '', 'sweep {n}' * 10)",
    "(tmp_path / 'file').write_text('{n}')",
    "with pytest.raises(ZeroDivisionError): {n} / 0",
    "monkeypatch.setenv('NUMBER', '{n}'); logging.warning('%d', {n})",
)
_LEAK = "KEPT.append(bytes(8 + {n}))"


def _test(number: int) -> str:
    is_leaking = number % _LEAKING_EVERY == 0
    body = (_LEAK if is_leaking else _BODIES[number % len(_BODIES)]).format(n=number)
    fixtures = ", ".join(name for name in ("tmp_path", "monkeypatch") if name in body)
    return f"def test_{'leaks' if is_leaking else 'clean'}_{number}({fixtures}):\n    {body}\n"


def speed() -> None:
    with scratch_folder() as folder:
        (folder / "tests").mkdir()
        for file in range(_FILES):
            tests = map(_test, range(file * _TESTS_IN_A_FILE, (file + 1) * _TESTS_IN_A_FILE))
            text = "\n".join(["import json, logging, re, pytest\nKEPT = []\n", *tests])
            (folder / "tests" / f"test_{file}.py").write_text(text)
        for attempt in ("first", "repeated"):
            started = time.perf_counter()
            done = subprocess.run([*LEAKBISECT, "run", "tests", "--json"], cwd=folder, capture_output=True)
            verdicts = Counter((run["env"].split("_")[-2], run["verdict"]) for run in json.loads(done.stdout)["runs"])
            print(f"{attempt}: {time.perf_counter() - started:.0f} s; by (truth, verdict): {dict(verdicts)}")


def screen(kind: str, folder: Path) -> None:
    """Keeps each report in `folder`, where its alarms can be read, and where a second call finds it."""
    folder.mkdir(parents=True, exist_ok=True)
    with SCREENINGS.open(newline="") as file:
        releases = [row for row in csv.DictReader(file) if row["kind"] == kind]
    rows = []
    for release in releases:
        spec = f"{release['package']}=={release['version']}"
        if not (path := folder / f"{spec}.json").exists():
            words = [*LEAKBISECT, "screen", spec, "--shard", release["shard"], "--no-bisect", "--json"]
            if output := subprocess.run(words, cwd=folder, stdout=subprocess.PIPE).stdout:
                path.write_bytes(output)
        if path.exists():
            report = json.loads(path.read_bytes())
            alarms = sum(not leak["own"] for leak in report["leaks"])
            rows.append([spec, *map(str, (report["tested"], report["skipped"], len(report["undecided"]), alarms))])
    print(markdown(["release", "tested", "skipped", "undecided", "alarms"], rows))


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="nox -s bench -- suites", description=__doc__)
    parser.add_argument("part", choices=["speed", "window", "newest"])
    parser.add_argument("--into", type=Path, default=Path(".nox/screenings"), help="the folder for the reports")
    arguments = parser.parse_args(argv)
    if arguments.part == "speed":
        speed()
    else:
        screen(arguments.part, arguments.into.resolve())
    return 0
