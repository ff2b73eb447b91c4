"""The pages that a release's metadata names."""

from email.parser import HeaderParser
from urllib.parse import urlsplit

HOME_PAGE = "Homepage"
_MOST_LINKS = 12
_LONGEST = 300


def _is_public_page(address: str) -> bool:
    """Not one with credentials, or with a query that may hold them."""
    try:
        parts = urlsplit(address)
    except ValueError:
        return False
    is_plain = not parts.query and "@" not in parts.netloc and len(address) <= _LONGEST
    return parts.scheme in ("http", "https") and bool(parts.netloc) and is_plain


def _is_of_an_index(label: str, address: str) -> bool:
    """Such a page may be private, and says nothing of what changed."""
    return label.lower().startswith("download") or urlsplit(address).path.startswith(("/project/", "/pypi/"))


def links_in(metadata: str) -> tuple[tuple[str, str], ...]:
    """Each label and its address."""
    fields = HeaderParser().parsestr(metadata)
    labelled = [*fields.get_all("Project-URL", []), *(f"{HOME_PAGE}, {url}" for url in fields.get_all("Home-page", []))]
    pairs = ((label.strip(), url.strip()) for label, _, url in (text.partition(",") for text in labelled))
    pages = (pair for pair in pairs if _is_public_page(pair[1]) and not _is_of_an_index(*pair))
    return tuple(dict.fromkeys(pages))[:_MOST_LINKS]
