"""Where things are inside a results folder. Each name is safe in a file system and in a link."""

from .._model.findings import About, Bisection
from .._model.results import slug

TABLE, CSV, PAGE = "README.md", "results.csv", "index.html"
CASES, OSV, PLOTS, REPORTS = "cases", "osv", "plots", "reports"


def anchor(workload: str) -> str:
    return slug(workload)


def case_page(workload: str) -> str:
    return f"{CASES}/{slug(workload)}.md"


def plot(about: About, *words: str) -> str:
    return f"{PLOTS}/{slug(about.name)}/{slug('-'.join(words))}.svg"


def report(bisection: Bisection) -> str:
    kind = ".commits" * bisection.of_commits + ".peak" * bool(bisection.threshold)
    return f"{REPORTS}/{slug(bisection.about.name)}/{slug(bisection.package)}{kind}.md"


def osv_id(workload: str, package: str) -> str:
    """`x_` marks a database that osv.dev does not collect. A package's name has no `_`, so no two ids are alike."""
    return f"x_LEAKBISECT-{slug(package)}_{slug(workload)}"
