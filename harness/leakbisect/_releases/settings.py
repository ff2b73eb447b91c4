"""The user's index settings, gathered from where uv and pip keep them. uv's win."""

import configparser
import json
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from .._envfiles.uv_indexes import Option, address_of
from .._errors import InputError
from .sources import IndexSource
from .uv_settings import config_folders, is_true, uv_options

_LISTS = {"extra-index-url": "extra", "find-links": "find_links", "flat": "flat", "ignore-403": "ignoring_403"}


@dataclass(frozen=True)
class IndexSettings:
    default: str | None = None
    """None for the client library's own default, and empty for none at all."""
    extra: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    no_index: bool = False
    first_index_only: bool = False
    """uv takes a package from the first index that has it; pip takes the best version of any."""
    certificate: str | None = None
    trusted_hosts: tuple[str, ...] = ()
    sources: tuple[IndexSource, ...] = ()
    flat: tuple[str, ...] = ()
    """Indexes that list all their files on one page."""
    ignoring_403: tuple[str, ...] = ()
    strategy: str = "first-index"
    """uv's, which holds once an extra index is set for uv."""
    only_for_pip: tuple[str, ...] = ()
    """Extra indexes that are meant to add to the default one. Under uv's rule they would hide it."""

    def source_of(self, project: str) -> str | None:
        return next((source.index for source in self.sources if source.project == project), None)

    def _with_known_credentials(self, address: str) -> str:
        """A lock names an index without the credentials that the user's settings have for it."""
        known = (address, self.default or "", *self.extra, *(source.index for source in self.sources))
        secret = (url for url in known if without_credentials(url) != url)
        return next((url for url in secret if without_credentials(url).rstrip("/") == address.rstrip("/")), address)

    def with_options(self, options: Iterable[Option]) -> "IndexSettings":
        """Apply options that are named as pip names them, and those of `_envfiles/uv_indexes.py`."""
        settings, for_uv, sources = self, [], []
        for name, value in options:
            if name == "index-url":
                settings = replace(settings, default=value and _located(value))
            elif name in _LISTS:
                addresses = tuple(dict.fromkeys([*getattr(settings, _LISTS[name]), _located(value)]))
                settings = replace(settings, **{_LISTS[name]: addresses})  # type: ignore[arg-type]
            elif name == "uv-index":
                for_uv.append(_located(value))
            elif name == "source":
                project, index, marker, extra = json.loads(value)
                located = self._with_known_credentials(_located(index))
                sources.append(IndexSource(project, located, _name_and_address(index)[1], marker, extra))
            elif name == "index-strategy":
                settings = replace(settings, strategy=value)
            elif name == "no-index":
                settings = replace(settings, no_index=not value or is_true(value))
            elif name == "cert":
                settings = replace(settings, certificate=os.path.abspath(os.path.expanduser(value)))
            elif name == "trusted-host":
                settings = replace(settings, trusted_hosts=(*settings.trusted_hosts, value))
        first_only = bool(for_uv or settings.first_index_only) and settings.strategy == "first-index"
        others = (index for index in settings.extra if not (first_only and index in settings.only_for_pip))
        kept = (old for old in settings.sources if all(old.project != new.project for new in sources))
        extra = tuple(dict.fromkeys([*for_uv, *others]))
        return replace(settings, extra=extra, first_index_only=first_only, sources=(*sources, *kept))


def _name_and_address(value: str) -> tuple[str, str]:
    name, is_named, rest = value.partition("=")
    return (name, address_of(rest)) if is_named and "/" not in name else ("", address_of(value))


def _located(value: str) -> str:
    """The address of `address` or `name=address`, with the credentials that uv's variables hold for the name."""
    name, address = _name_and_address(value)
    prefix = "UV_INDEX_" + "".join(c if c.isalnum() else "_" for c in name.upper())
    user, password = (os.environ.get(f"{prefix}_{part}", "") for part in ("USERNAME", "PASSWORD"))
    parts = urlsplit(address)
    if not (user or password) or "@" in parts.netloc:
        return address
    return parts._replace(netloc=f"{quote(user, safe='')}:{quote(password, safe='')}@{parts.netloc}").geturl()


def _pip_options() -> Iterator[Option]:
    *shared, own = (folder / "pip/pip.conf" for folder in config_folders())
    chosen = os.environ.get("PIP_CONFIG_FILE")
    mac = Path.home() / "Library/Application Support/pip/pip.conf"
    user = [] if chosen and os.path.exists(chosen) else [Path.home() / ".pip/pip.conf", mac, own]
    files = [
        *shared,
        Path("/etc/pip.conf"),
        *user,
        Path(sys.prefix, "pip.conf"),
        *([Path(chosen)] if chosen else []),
    ]
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read([] if chosen == os.devnull else files)
    except (configparser.Error, UnicodeError) as error:
        source = getattr(error, "source", "a pip.conf")
        raise InputError(f"cannot read pip's settings in {source}. Mend or remove that file.") from error
    values = {
        name.replace("_", "-").lstrip("-"): value
        for section in ("global", "install")
        if parser.has_section(section)
        for name, value in parser.items(section)
        if value
    }
    for name in ("index-url", "extra-index-url", "find-links", "no-index", "cert", "trusted-host"):
        value = os.environ.get("PIP_" + name.upper().replace("-", "_")) or values.get(name, "")
        for word in value.split() if name in ("extra-index-url", "find-links", "trusted-host") else [value]:
            if word:
                yield name, word


def user_settings() -> IndexSettings:
    from_uv, from_pip = list(uv_options()), list(_pip_options())
    first = dict(reversed(from_uv))
    winners = [(name, first[name]) for name in ("index-url", "no-index", "index-strategy") if name in first]
    for_uv = {_located(value) for name, value in from_uv if name == "uv-index"}
    for_pip = tuple(sorted({_located(value) for name, value in from_pip if name == "extra-index-url"} - for_uv))
    settings = IndexSettings(only_for_pip=for_pip).with_options([*from_uv, *from_pip, *winners])
    # pip passes over a folder that is not there; uv would stop at it.
    return replace(settings, find_links=tuple(filter(_is_there, settings.find_links)))


def local_path(address: str) -> Path | None:
    return Path(unquote(urlsplit(address).path)) if address.startswith("file:") else None


def without_credentials(address: str) -> str:
    if "@" not in address:
        return address
    parts = urlsplit(address)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


def credentials_in(address: str) -> tuple[str, str] | None:
    parts = urlsplit(address)
    return (unquote(parts.username or ""), unquote(parts.password or "")) if "@" in parts.netloc else None


def _is_there(address: str) -> bool:
    path = local_path(address)
    return path is None or path.exists()
