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


def _tag_prefix(bisection: Bisection) -> str:
    """As in a link to one of the releases, if there is one. Most projects write a v."""
    versions = "|".join(re.escape(row.version) for row in bisection.releases)
    pattern = re.compile(rf"/(?:tags?|tree|blob)/([A-Za-z_-]*)(?:{versions})(?:[/#]|$)")
    return next((match[1] for _, address in bisection.links if (match := pattern.search(address))), "v")


def change_links(bisection: Bisection) -> Iterator[Line]:
    links, windows = bisection.links, bisection.windows
    pairs = [pair for w in windows for pair in ((w.last_clean, w.first_bad), (w.last_bad, w.first_fixed)) if all(pair)]
    if not pairs:
        return
    if base := _comparisons(links):
        prefix = _tag_prefix(bisection)
        for older, newer in pairs:
            address = escape.web_address(f"{base}{prefix}{older}...{prefix}{newer}")
            guess = f"if the tags are named like `{prefix}{newer}`"
            yield line(Span(f"The commits from {older} to {newer}", link=address), f"({guess})")
    pages = [("The changelog", address) for label, address in links if _label(label) in _CHANGES]
    pages += [("The source", address) for label, address in links if _label(label) in _SOURCE and not base]
    yield from (line(Span(text, link=escape.web_address(address))) for text, address in pages[:1])
