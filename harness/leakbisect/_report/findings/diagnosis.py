"""How `diagnose` ends: the answer, what has changed since the last run, and one thing to do."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..._model.diagnosis import DiagnoseReport, Diagnosis, Suspect
from ..._model.explanation import Explanation
from ..._model.findings import Run
from ..._privacy import shell_line
from ..._units import format_bytes
from .. import conclusions, headlines, outputs, phrases
from ..blocks import Block, Command, Headline, bold, line
from ..next_commands import as_command, diagnose_observed, longer_command
from . import explanation as explanations


class Advice(NamedTuple):
    text: str
    command: str = ""
    """Follows the text, and can be pasted."""


def blocks(diagnosis: Diagnosis, results: Path, is_finished: bool = True) -> Iterator[Block]:
    yield Headline("Diagnosis" if is_finished else "Known so far", _answer(diagnosis))
    yield line(_change(diagnosis))
    text, command = _advice(diagnosis, results)
    yield Command(f"What to do: {text}", command, is_bold=True) if command else line(bold(f"What to do: {text}"))


def report_of(diagnosis: Diagnosis, results: Path) -> DiagnoseReport:
    explanation = diagnosis.explanation
    sentences = [_answer(diagnosis), _change(diagnosis), "What to do:", *_advice(diagnosis, results)]
    return DiagnoseReport(
        summary=" ".join(filter(None, sentences)),
        runs=diagnosis.found.runs,
        explanations=(headlines.with_summary(explanation),) if explanation else (),
        bisections=tuple(headlines.with_summary(each.bisection) for each in diagnosis.suspects if each.bisection),
    )


# The answer


def _state(run: Run) -> str:
    growth = phrases.growth(run)
    return growth if run.grows else run.kind + f" ({growth})" * bool(growth)


def _answer(diagnosis: Diagnosis) -> str:
    run, explanation, name = diagnosis.run, diagnosis.explanation, diagnosis.found.about.name
    if not run.grows:
        conclusion = conclusions.conclude(diagnosis.found)
        why = f" The cause: {conclusion.cause}." * bool(run.cause or run.library_cache)
        return f"{name}: {conclusion.outcome}; {conclusion.text}{why}"
    text = f"{name} {'leaks' if run.kind == 'leak' else 'keeps growing by'} {phrases.growth(run)}"
    if blamed := next((each for each in diagnosis.suspects if each.window or each.fixed_by_newest), None):
        return f"{text}, because of {blamed.package} {blamed.version}."
    if cache := run.library_cache:
        return f"{text}: {phrases.share_clause(cache)}."
    return text + (f", kept by {explanation.container}." if explanation and explanation.container else ".")


def _change(diagnosis: Diagnosis) -> str:
    run, earlier = diagnosis.run, diagnosis.earlier
    if not earlier or earlier.kind == "untestable" or not (earlier.grows or run.grows or earlier.kind != run.kind):
        return ""
    if earlier.measured == run.measured:
        return "Nothing that it uses has changed since the last run."
    short = " This was a short check; the same command now makes a full run." * bool(run.limits.outlast)
    return f"Since the last run: was {_state(earlier)}, now {_state(run)}.{short}"


# The one thing to do


def _advice(diagnosis: Diagnosis, results: Path) -> Advice:
    run, explanation = diagnosis.run, diagnosis.explanation
    if run.tolerated:
        return Advice("Nothing. The growth is within --max-rate.")
    if diagnosis.suspects and explanation:
        return _about_packages(diagnosis.suspects, explanation, results)
    if explanation and run.grows:  # no suspect is left whose releases could be searched
        explanation = replace(explanation, suspects=())
    # A package is only searched for growth that is certain, so a doubt is settled first.
    is_usable = explanation and explanation.answered and not explanation.suspects
    if explanation and is_usable and (text := explanations.advice(explanation)):
        own = explanation.own_line
        return Advice(f"{text} The line is: {own.source}" if own and own.source else text)
    if (cache := run.library_cache) and cache.kind == "compilation":
        return Advice("Stop the recompilation: pad the inputs to a few fixed shapes.")
    if cache:
        return Advice(f"Bound that cache with `{cache.setting}`, or check that it fits in memory.")
    if conclusions.is_observed(diagnosis.found.about) and not (run.is_clean or run.kind == "untestable"):
        return _about_the_observed(diagnosis)
    if run.kind == "untestable":
        return Advice(f"Mend what stopped it, and try again. {phrases.as_sentence(run.reason or '')}")
    if not run.is_clean and (longer := longer_command("diagnose", diagnosis.found.command, run)):
        return Advice("Give it longer:", shell_line(longer))
    if run.grows and explanation:
        return Advice("Find a commit or an environment in which it does not grow, and give that to `bisect` or `diff`.")
    if run.grows and not run.cause:
        return Advice("See what accumulates:", shell_line(as_command("explain", diagnosis.found.command)))
    if run.kind == "inconclusive" and run.reason:
        return Advice(phrases.as_sentence(run.reason))
    if run.cause == "buffer" and run.buffers:
        largest = max(run.buffers, key=lambda buffer: buffer.full_size)
        size = format_bytes(largest.full_size)
        return Advice(f"Nothing, if there is room for the {size} that {largest.name} takes when full.")
    return Advice(conclusions.conclude(diagnosis.found).advice)


def _about_the_observed(diagnosis: Diagnosis) -> Advice:
    command, path = diagnose_observed(diagnosis.found)
    if command:
        return Advice(f"Let leakbisect start it and look inside{path}:", command)
    return Advice("Give leakbisect the script or the command that starts it, or its PID, so that it can look inside.")


def _about_packages(suspects: tuple[Suspect, ...], explanation: Explanation, results: Path) -> Advice:
    """The last suspect is the one that the search stopped at."""
    suspect = suspects[-1]
    package, bisection = suspect.package, suspect.bisection
    if bisection and (window := suspect.window):
        if window.culprits and package not in window.culprits:
            return Advice(
                f"Move {window.culprits[0]} to another release: the leak comes with it, and not with {package}."
            )
        if upgrade := window.first_fixed and (bisection.upgrade_to or suspect.fixed_by_newest):
            return Advice(f"Upgrade {package} to {upgrade}.")
        if window.first_fixed:
            return Advice(f"Require {conclusions.avoidance(bisection)}. {conclusions.where_to_move(bisection)}")
        back = f"Go back to {package} {bisection.go_back_to}, and file" if bisection.go_back_to else "File"
        return Advice(f"{back} this report upstream: {results / outputs.report(bisection)}")
    if bisection and bisection.answer == "no leak":
        return Advice(
            f"Reinstall {package} {suspect.version}: the build that was fetched for the search does not leak."
        )
    if suspect.fixed_by_newest:
        return Advice(f"Upgrade {package} to {suspect.fixed_by_newest}.")
    if not bisection:
        why = f"The search stopped: {suspect.obstacle.rstrip('.')}. " * bool(suspect.obstacle)
        return Advice(f"{why}Find the release of {package} with:", shell_line(suspect.command))
    names = " or ".join(each.package for each in suspects)
    sites = (site.own for site in (*explanation.sites, *explanation.native_sites) if site.own)
    use = f"what {own.place} (`{own.source}`) must close or free" if (own := next(sites, None)) else "how you use it"
    return Advice(f"No release of {names} was seen to bring it or to end it. Check {use}, or else report it upstream.")
