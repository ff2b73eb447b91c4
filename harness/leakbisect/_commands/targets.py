"""From a target and the user's options to a job."""

import os
import sys
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from pathlib import Path

from .._corpus.load import Corpus, load_corpus, nearest
from .._corpus.schema import Bisect, Case, Settings
from .._envfiles import Listing, read_listing, read_script_metadata
from .._environments import interpreters
from .._environments.recipe import Recipe, merge_requirements, name_of, pinned_version
from .._errors import InputError
from .._measure import machine
from .._measure.job import Job, Progress
from .._model.findings import About
from .._model.limits import Limits
from .._workload import load_workload
from .neighbours import neighbour_sources
from .options import Options

_MOST_NEIGHBOURS = 20


@dataclass(frozen=True)
class Target:
    name: str
    script: Path
    case: Case | None = None
    job: Job | None = None
    """Set where a command has already settled the environment, in place of the user's options."""

    def bisection_of(self, package: str) -> Bisect | None:
        """Its case's entry for bisecting that package."""
        stated = self.case.bisect if self.case else None
        return stated if stated and stated.package == package else None


def case_target(corpus: Corpus, name: str) -> Target:
    return Target(name, corpus.script(name), corpus.cases[name])


def find_target(text: str) -> Target:
    path = Path(text)
    if path.suffix == ".ipynb":
        raise InputError(f"{text} is a notebook. Make a script of it with `jupyter nbconvert --to script`.")
    if os.path.isfile(path):
        return Target(path.name, path)
    if os.sep in text or path.suffix == ".py":
        raise InputError(
            f"there is no script at {text}. Give the path of a Python file, or a case from `leakbisect list`."
        )
    corpus = load_corpus()
    name = text if text in corpus.cases else text.lower().replace("_", "-")
    if name not in corpus.cases:
        suggestion = nearest(name, list(corpus.cases))
        raise InputError(f"there is no case or script named {text!r}.{suggestion} `leakbisect list` shows the cases.")
    return case_target(corpus, name)


def about(target: Target, job: Job) -> About:
    sources = neighbour_sources(job.workload)
    plain = About(target.name, bool(target.case), target.script.name, job.workload.source, neighbour_sources=sources)
    if case := target.case:
        details = case.model_dump(include={"title", "report", "incident", "stand_in", "finding"})
        return replace(plain, **details, package=case.bisect.package if case.bisect else None)
    others = [name for name in job.workload.neighbours if name not in dict(sources)]
    return replace(plain, neighbours=tuple(sorted([*dict(sources), *others[:_MOST_NEIGHBOURS]])))


def _with_settings(job: Job, settings: Settings) -> Job:
    recipe = job.recipe
    recipe = replace(
        recipe,
        python=settings.python or recipe.python,
        as_of=settings.as_of or recipe.as_of,
        pip=settings.pip or recipe.pip,
        requirements=merge_requirements(recipe.requirements, settings.requirements),
        without=(*recipe.without, *settings.without),
        conda=(*recipe.conda, *settings.conda),
    )
    limits = settings.model_dump(include={"budget", "horizon", "timeout", "max_memory"}, exclude_none=True)
    variables = tuple((dict(job.variables) | settings.variables).items())
    return replace(job, recipe=recipe, limits=replace(job.limits, **limits), variables=variables)


def _with_listing(recipe: Recipe, listing: Listing, progress: Progress, flexible: bool = False) -> Recipe:
    for note in listing.notes:
        progress.note(note)
    pinned = tuple(name_of(r) for r in listing.requirements if pinned_version(r))
    return replace(
        recipe,
        python=listing.python or recipe.python,
        requirements=merge_requirements(recipe.requirements, listing.requirements),
        constraints=(*recipe.constraints, *listing.constraints),
        flexible=pinned if flexible else tuple(name for name in recipe.flexible if name not in pinned),
        conda=(*recipe.conda, *listing.conda),
        local=(*recipe.local, *listing.local),
        index_options=(*recipe.index_options, *listing.index_options),
    )


def as_date(text: str) -> date | None:
    if os.path.exists(text):
        return None
    try:
        return datetime.now(UTC).date() if text == "today" else date.fromisoformat(text)
    except ValueError:
        return None


def _with_env(recipe: Recipe, env: str, target: Target, progress: Progress, as_it_is: bool) -> Recipe:
    if day := as_date(env):
        return replace(recipe, as_of=day)
    if not os.path.exists(env):
        named = f", or one of {', '.join(target.case.environments)}" if target.case and target.case.environments else ""
        raise InputError(
            f"there is no environment {env!r}. Give a requirements or lock file, an environment's folder, "
            f"a date like 2024-03-01{named}."
        )
    listing = read_listing(Path(env))
    if listing.interpreter and as_it_is:
        return Recipe(existing=listing.interpreter.absolute())
    # The user's pins stand where they can, but must not make most of a bisection untestable.
    recipe = _with_listing(recipe, listing, progress, flexible=not as_it_is)
    if listing.interpreter and not listing.conda:
        return replace(recipe, python=str(listing.interpreter.resolve()))
    return recipe


def _active_interpreter() -> Path:
    prefixes = filter(None, map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")))
    return next((p for prefix in prefixes if (p := Path(prefix, "bin/python")).exists()), Path(sys.executable))


def make_job(target: Target, options: Options, progress: Progress, variant: Settings | None, *, to_vary: bool) -> Job:
    """Later layers win: the script's own block, the case, its `variant`, then the user's options.

    `to_vary` is set where packages will be swapped, so that an existing environment is copied, not used.
    """
    if target.job:
        return target.job
    case = target.case
    system = tuple(case.system) if case else ()
    if not options.ray:  # or each node checks for itself
        machine.check_system(target.name, system)
    named = case.environments.get(options.env or "") if case else None
    layers = [layer for layer in (case, variant, named) if layer]
    stated = next((layer.args for layer in reversed(layers) if layer.args is not None), ())
    cwd = target.script.parent if case else Path.cwd()
    workload = load_workload(target.name, target.script, cwd, options.arguments or stated)
    if options.as_script:
        workload = replace(workload, form="script")
    elif not case and workload.skips_main_block:
        progress.note(
            f"{target.name}: only its `{workload.form.split()[-1]}` function is measured, and its main block does not "
            "run. To measure the whole script, pass --as-script."
        )
    block = read_script_metadata(workload.source, target.script.name)
    job = Job(
        workload,
        _with_listing(Recipe(), block or Listing(), progress),
        Limits(
            max_memory=machine.default_max_memory(),
            needs_isolation=bool(case and case.needs_isolation),
            is_program=not case,
            is_compared=to_vary and not case,
        ),
        system=system,
    )
    for layer in layers:
        job = _with_settings(job, layer)
    recipe = job.recipe
    changes_packages = bool(options.python or options.requirements or options.requirement_files or options.as_of)
    if options.env and not named:
        recipe = _with_env(recipe, options.env, target, progress, as_it_is=not (to_vary or changes_packages))
    elif not (case or block or to_vary or changes_packages):
        recipe = Recipe(existing=_active_interpreter())
    for path in options.requirement_files:
        recipe = _with_listing(recipe, read_listing(path), progress)
    recipe = _with_listing(recipe, Listing(options.python, options.requirements), progress)
    recipe = replace(recipe, as_of=options.as_of or recipe.as_of, from_source=options.from_source)
    interpreters.minors_for(recipe.python)
    return replace(
        job,
        recipe=recipe,
        limits=replace(job.limits, **options.limits()),
        variables=tuple((dict(job.variables) | dict(options.variables)).items()),
        private=tuple(name for name, _ in options.variables),
        typed=tuple(map(name_of, options.requirements)),
    )
