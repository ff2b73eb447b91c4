"""`python -m benchmarks NAME [ARGUMENT...]` calls that module's `main`."""

import importlib
import sys

BENCHMARKS = {
    "accuracy": "misses, false alarms and rate error, beside other detectors",
    "programs": "wrong answers on real programs, against their measured memory",
    "speed": "a bisection beside a hand-written nox matrix, and our own overheads",
    "suites": "the time for 1,000 tests, and what `screen` finds in real releases",
    "peaks": "how much a peak differs from run to run",
    "report": "the cost of rendering results, and of an audit",
    "scale": "behaviour on large inputs",
    "watch": "what `watch` costs, and how much it slows a job",
    "watch-accuracy": "misses and false alarms of `watch PID`",
    "logs": "the time and memory that `judge` takes for a million rows",
    "log-accuracy": "misses and false alarms of `judge`",
}
_MODULES = {
    "accuracy": "accuracy.command",
    "programs": "accuracy.programs.command",
    "watch-accuracy": "accuracy.watched",
    "log-accuracy": "accuracy.logs.command",
}


def main(argv: list[str]) -> int:
    if argv and argv[0] in BENCHMARKS:
        try:
            return int(importlib.import_module(f"benchmarks.{_MODULES.get(argv[0], argv[0])}").main(argv[1:]))
        except KeyboardInterrupt:
            return 130
    is_unknown = bool(argv) and argv[0] not in ("-h", "--help")
    lines = [f"There is no benchmark named {argv[0]!r}."] if is_unknown else []
    lines += ["Usage: nox -s bench -- NAME [--help]", *(f"  {name:16}{text}" for name, text in BENCHMARKS.items())]
    print("\n".join(lines), file=sys.stderr if is_unknown else sys.stdout)
    return 2 if is_unknown else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
