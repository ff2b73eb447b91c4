"""A bisection as a bug report for the package's maintainers.

It is pasted into a tracker, so it links to no file of the results folder and holds its reproducer.
"""

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator

from ..._model.change import PYTHON
from ..._model.explanation import Explanation
from ..._model.findings import Bisection
from ..._model.probe import Probe
from .. import conda, escape, outputs, phrases
from ..blocks import Block, Code, Details, Figure, Heading, Line, Span, bold, bullets, line
from ..conclusions import avoidance, where_to_move
from ..findings import bisection as bisection_tree
from ..findings import explanation as explanation_tree
from ..findings import probes
from ..headlines import as_opening, headline, summarise
from .reproducer import (
    Plan,
    clean_release,
    left_out,
    measured_quantity,
    pins,
    plan_for,
    release_to_reproduce,
    reproducer,
    what_runs,
    withheld,
)

_LONGEST_INLINE = 40_000
"""Characters. GitHub takes 65,536 in all."""
_WIDEST_ALIGNED = 72

# The well-known labels of PEP 753, without their punctuation, and those in common use.
_CHANGELOG_LABELS = {"changelog", "changes", "whatsnew", "history", "releasenotes", "releases", "news"}
_SOURCE_LABELS = {"source", "repository", "sourcecode", "github", "gitlab", "code"}
_REPOSITORY = re.compile(
    r"https?://(?:www\.)?(?:(?P<plain>(?:github\.com|codeberg\.org)/(?!sponsors/|orgs/|users/)[\w.-]+/[\w.-]+)"
    r"|(?P<nested>gitlab\.com(?:/(?!issues\b)\w[\w.-]*){2,}))"
)


def upstream_report(bisection: Bisection, explanations: Iterable[Explanation] = ()) -> Iterator[Block]:
    if bisection.of_commits:
        # The user is the maintainer, and has the workload already.
        yield Heading(1, bisection_tree.title(bisection))
        yield from (block for block in bisection_tree.blocks(bisection) if not isinstance(block, Heading | Figure))
        yield from _explanation(bisection, explanations)
        return
    version, probe = release_to_reproduce(bisection)
    yield Heading(1, _title(bisection))
    yield line(bold(as_opening(headline(bisection), bisection.package)))
    if probe.kind == "leak":
        where = phrases.where(probe)
        yield line(
            f"With {bisection.package} {version} and the script below,",
            "the main process" if where == "main" else where,
            f"grew by {phrases.growth(probe)} over {phrases.run_length(probe)}.",
        )
    if stand_in := bisection.about.stand_in:
        yield line(bold("A stand-in, not an exact reproduction:"), stand_in)
    yield bisection_tree.summary_table(bisection)
    if requirement := avoidance(bisection):
        is_safe = bisection.pin or not bisection.is_of_releases
        yield line(f"Workaround: require `{requirement}`.", "" if is_safe else where_to_move(bisection))
    commits = [line(bisection_tree.commit_result(bisection, s)) for window in bisection.windows for s in window.commits]
    if changes := [*commits, *_change_links(bisection)]:
        yield Heading(2, "What changed")
        yield bullets(changes)
    yield from _explanation(bisection, explanations)
    yield from instructions(bisection)
    yield Heading(2, "How it was checked")
    method = "leakbisect ran each release in fresh processes, in an environment of its own."
    yield bullets([method, *bisection_tree.explanations(bisection, with_flags=False)])
    yield from bisection_tree.edge_details(bisection)
    yield from probes.packages(bisection_tree.edge_probes(bisection))
    yield probes.provenance(bisection.command, bisection.by_version.values())


def _title(bisection: Bisection) -> str:
    package, windows = bisection.package, bisection.windows
    if not windows:
        return f"Bisection of {package}{bisection.range} with {bisection.about.name}"
    if bisection.of_conda == "variants":
        return as_opening(headline(bisection), package).removesuffix(".")
    releases = " and ".join(
        phrases.from_to(w.first_bad, w.last_bad) if w.first_fixed else f"{w.first_bad} and later" for w in windows
    )
    is_doubted = all(window.is_doubted for window in windows)
    if bisection.threshold:
        return f"Higher peak memory with {package} {releases}" + " (not confirmed)" * is_doubted
    return phrases.capitalised(
        "unconfirmed " * is_doubted + f"{windows[0].resource.noun} leak with {package} {releases}"
    )


# What changed, from the pages that the package's metadata names


def _normalised(text: str) -> str:
    return re.sub(r"\W|_", "", text).lower()


def _compare_address(links: tuple[tuple[str, str], ...]) -> str | None:
    """The code host's page that compares two tags, which are to be appended."""
    for _, address in sorted(links, key=lambda link: _normalised(link[0]) not in _SOURCE_LABELS):
        if match := _REPOSITORY.match(address):
            repository = (match["plain"] or match["nested"]).removesuffix(".git")
            return f"https://{repository}{'/-' * bool(match['nested'])}/compare/"
    return None


def _tag_prefixes(bisection: Bisection) -> list[str]:
    """What precedes the version in a tag, going by a link to a release. With no such link, both conventions."""
    versions = "|".join(re.escape(row.version) for row in bisection.releases)
    pattern = re.compile(rf"/(?:tags?|tree|blob)/([A-Za-z_-]*)(?:{versions})(?:[/#]|$)")
    return [match[1] for _, address in bisection.links if (match := pattern.search(address))][:1] or ["v", ""]


def _change_links(bisection: Bisection) -> Iterator[Line]:
    links, windows = bisection.links, bisection.windows
    pairs = [pair for w in windows for pair in ((w.last_clean, w.first_bad), (w.last_bad, w.first_fixed)) if all(pair)]
    if not pairs:
        return
    if base := _compare_address(links):
        for older, newer in pairs:
            spans = [f"{prefix}{older}...{prefix}{newer}" for prefix in _tag_prefixes(bisection)]
            first, *others = (Span(tags, link=escape.web_address(base + tags)) for tags in spans)
            yield line("The commits:", first, "or" * len(others), *others, "(the tag names are a guess)")
    pages = [("The changelog", address) for label, address in links if _normalised(label) in _CHANGELOG_LABELS]
    pages += [("The source", address) for label, address in links if _normalised(label) in _SOURCE_LABELS and not base]
    yield from (line(Span(text, link=escape.web_address(address))) for text, address in pages[:1])


# What accumulates


def _arguments(command: tuple[str, ...]) -> tuple[str, ...]:
    return command[command.index("--") + 1 :] if "--" in command else ()


def _explained_release(found: Explanation, bisection: Bisection) -> str | None:
    """The release inside a window that it explains: the same code and arguments, in the very same environment."""
    ours, theirs = ((a.name, a.withheld, a.source, a.neighbour_sources) for a in (bisection.about, found.about))
    if ours != theirs or _arguments(found.command) != _arguments(bisection.command):
        return None
    versions = list(bisection.by_version)
    for window in bisection.windows:
        for version in versions[versions.index(window.first_bad) : versions.index(window.last_bad) + 1]:
            contents = bisection.by_version[version].contents
            if contents and (contents.python, contents.versions) == (found.python, dict(found.packages)):
                return version
    return None


def _explanation(bisection: Bisection, explanations: Iterable[Explanation]) -> Iterator[Block]:
    for found in sorted(explanations, key=lambda found: found.measured, reverse=True):
        if found.answered and found.process and (version := _explained_release(found, bisection)):
            yield Heading(2, f"What accumulates in {bisection.package} {version}")
            yield line(summarise(found))
            yield Details("What was traced", list(explanation_tree.evidence(found)))
            return


# How to run the reproducer


def _quoted(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _clean_side(bisection: Bisection) -> tuple[str, list[str]] | None:
    """A clean release next to the window, and the options of `uv run` that change to it."""
    if not ((version := clean_release(bisection)) and (clean := bisection.by_version[version].contents)):
        return None
    if bisection.package == PYTHON:
        return version, ["--python", version]
    blamed = dict.fromkeys([bisection.package, *bisection.windows[-1].culprits])
    pinned = (f"{name}=={clean.versions[name]}" for name in blamed if name in clean.versions)
    return version, [word for pin in pinned for word in ("--with", pin)]


def _uv_commands(bisection: Bisection, name: str) -> Iterator[Block]:
    version, probe = release_to_reproduce(bisection)
    if not probe.contents:
        return
    if conda.match_specs(probe.contents):
        yield Code(conda.reproduction(bisection, version, name), "sh")
        return
    commands = {version: ["uv", "run", name]}
    if bisection.windows and (clean := _clean_side(bisection)):
        commands[clean[0]] = ["uv", "run", *clean[1], name]
    width = min(max(len(shlex.join(words)) for words in commands.values()), _WIDEST_ALIGNED)
    lines = (f"{shlex.join(words):{width}}  # {bisection.package} {release}" for release, words in commands.items())
    yield Code("\n".join(lines), "sh")


def _requirements(bisection: Bisection, probe: Probe, plan: Plan) -> Iterator[str]:
    contents, resource, made = probe.contents, plan.resource, bisection.reproduction
    versions = pins(bisection, contents) if contents else {}
    if made and made.emptied:
        yield f"What looked like a secret was taken out of {_quoted(list(made.emptied))}."
    if versions and contents and not conda.match_specs(contents):
        yield "Or use plain `python`, after `pip install --no-deps` of the packages in its header."
    if contents and contents.installer.startswith("pip"):
        yield f"They were installed with {contents.installer}, and uv may refuse them."
    unpinned = [p for p in contents.packages if p.source not in ("index", "conda")] if contents else []
    if unpinned := [p for p in unpinned if not made or p.name in made.packages]:
        listed = ", ".join(f"{p.name} {p.version} ({p.source})" for p in unpinned)
        yield f"The header cannot name these, which were installed too: {listed}."
    if builds := [f"{name}=={v}" for name, v in versions.items() if "+" in v]:
        yield f"These builds need their makers' own index: {_quoted(builds)}."
    if probe.variables:
        yield f"These variables were set, and their values are not recorded here: {_quoted(list(probe.variables))}."
    if probe.inherited:
        yield f"It was measured with {_quoted(list(probe.inherited))} from the shell."
    if variables := withheld(bisection):
        pairs = ", ".join(f"`{name}` for `{placeholder}`" for placeholder, name in variables.items())
        yield f"Values that could be private are withheld. Give your own in these variables: {pairs}."
    if private := [word for word in probe.arguments if word.startswith("~/") or "=~/" in word]:  # of earlier releases
        yield f"In `ARGUMENTS`, put your own in place of {_quoted(private)}."
    if data := left_out(bisection):
        yield f"The script may need these files beside the reproducer: {_quoted(data)}."
    if probe.limits.network:
        yield "It was measured with access to the network."
    if plan.in_shared_files:
        yield "What it leaks into `/dev/shm` stays there until you remove it."
    if plan.growth and resource.in_bytes and plan.growth < resource.notable:
        is_finite = probe.ending == "finished"
        hazard = "free heap can hide" + ", and imports can outweigh" * (is_finite and plan.form == "script")
        remedy = "give the script more to do" if is_finite else "raise `LENGTH`"
        expected = resource.format_amount(plan.growth)
        yield f"Expect only about {expected} of growth, which {hazard}. To see more, {remedy}."


def instructions(bisection: Bisection) -> Iterator[Block]:
    plan, (_, probe), text = plan_for(bisection), release_to_reproduce(bisection), reproducer(bisection)
    name, fits = posixpath.basename(outputs.reproducer(bisection)), len(text) <= _LONGEST_INLINE
    yield Heading(2, "To reproduce")
    yield line(
        f"Save the code below as `{name}`." if fits else f"The reproducer is attached as `{name}`.",
        f"It runs `{what_runs(bisection.about)}`, prints {measured_quantity(plan)}, and ends by itself.",
    )
    yield from _uv_commands(bisection, name)
    if bisection.reproduction:
        yield line(bisection.reproduction.trial)
    yield line(*_requirements(bisection, probe, plan))
    if fits:
        yield Code(text, "python")
