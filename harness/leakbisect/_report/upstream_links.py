"""Links to what changed between two releases, from the pages that the package's metadata names."""

import re
from collections.abc import Iterator

from .._model.findings import Bisection
from . import escape
from .blocks import Line, Span, line

# The well-known labels of PEP 753, without their punctuation, and those in common use.
_CHANGES = {"changelog", "changes", "whatsnew", "history", "releasenotes", "releases", "news"}
_SOURCE = {"source", "repository", "sourcecode", "github", "gitlab", "code"}
_REPOSITORY = re.compile(
    r"https?://(?:www\.)?(?:(?P<plain>(?:github\.com|codeberg\.org)/(?!sponsors/|orgs/|users/)[\w.-]+/[\w.-]+)"
    r"|(?P<nested>gitlab\.com(?:/(?!issues\b)\w[\w.-]*){2,}))"
)


def _label(text: str) -> str:
    return re.sub(r"\W|_", "", text).lower()


def _comparisons(links: tuple[tuple[str, str], ...]) -> str | None:
    """The address that two tags are added to."""
    for _, address in sorted(links, key=lambda link: _label(link[0]) not in _SOURCE):
        if match := _REPOSITORY.match(address):
            repository = (match["plain"] or match["nested"]).removesuffix(".git")
            return f"https://{repository}{'/-' * bool(match['nested'])}/compare/"
    return None


def _tag_prefixes(bisection: Bisection) -> list[str]:
    """As in a link to one of the releases, if there is one. Else both habits are offered."""
    versions = "|".join(re.escape(row.version) for row in bisection.releases)
    pattern = re.compile(rf"/(?:tags?|tree|blob)/([A-Za-z_-]*)(?:{versions})(?:[/#]|$)")
    return [match[1] for _, address in bisection.links if (match := pattern.search(address))][:1] or ["v", ""]


def change_links(bisection: Bisection) -> Iterator[Line]:
    links, windows = bisection.links, bisection.windows
    pairs = [pair for w in windows for pair in ((w.last_clean, w.first_bad), (w.last_bad, w.first_fixed)) if all(pair)]
    if not pairs:
        return
    if base := _comparisons(links):
        for older, newer in pairs:
            spans = [f"{prefix}{older}...{prefix}{newer}" for prefix in _tag_prefixes(bisection)]
            first, *others = (Span(tags, link=escape.web_address(base + tags)) for tags in spans)
            yield line("The commits:", first, "or" * len(others), *others, "(the tag names are a guess)")
    pages = [("The changelog", address) for label, address in links if _label(label) in _CHANGES]
    pages += [("The source", address) for label, address in links if _label(label) in _SOURCE and not base]
    yield from (line(Span(text, link=escape.web_address(address))) for text, address in pages[:1])
