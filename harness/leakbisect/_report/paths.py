"""Where things are inside a results folder. Each name is safe in a file system and in a link."""

from .._model.findings import About, Bisection
from .._model.results import slug

TABLE, CSV, PAGE = "README.md", "results.csv", "index.html"
PLOTS, REPORTS = "plots", "reports"


def anchor(about: About) -> str:
    return slug(about.name)


def plot(about: About, *words: str) -> str:
    return f"{PLOTS}/{slug(about.name)}/{slug('-'.join(words))}.svg"


def report(bisection: Bisection) -> str:
    return f"{REPORTS}/{slug(bisection.about.name)}/{slug(bisection.package)}{'.peak' * bool(bisection.threshold)}.md"
