"""The user's index settings, gathered from where uv and pip keep them. uv's win."""

import configparser
import os
import sys
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from .._errors import InputError


def is_true(text: str) -> bool:
    return text.lower() in ("1", "true", "t", "yes", "y", "on")


@dataclass(frozen=True)
class IndexSettings:
    default: str | None = None
    """None for the client library's own default."""
    extra: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    no_index: bool = False
    first_index_only: bool = False
    """uv takes a package from the first index that has it; pip takes the best version of any."""
    certificate: str | None = None
    trusted_hosts: tuple[str, ...] = ()

    def with_options(self, options: Iterable[tuple[str, str]]) -> "IndexSettings":
        """Apply options that are named as pip names them."""
        settings = self
        for name, value in options:
            if name == "index-url":
                settings = replace(settings, default=_address(value))
            elif name == "extra-index-url":
                settings = replace(settings, extra=tuple(dict.fromkeys([*settings.extra, _address(value)])))
            elif name == "find-links":
                links = dict.fromkeys([*settings.find_links, _address(value)])
                settings = replace(settings, find_links=tuple(links))
            elif name == "no-index":
                settings = replace(settings, no_index=not value or is_true(value))
            elif name == "cert":
                settings = replace(settings, certificate=os.path.abspath(os.path.expanduser(value)))
            elif name == "trusted-host":
                settings = replace(settings, trusted_hosts=(*settings.trusted_hosts, value))
        return settings


def _address(value: str, base: Path = Path()) -> str:
    return (
        value if "://" in value or value.startswith("file:") else (base / Path(value).expanduser()).resolve().as_uri()
    )


def _config_folders() -> list[Path]:
    """From the least to the most specific."""
    shared = os.environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(os.pathsep)
    return [*map(Path, reversed(shared)), Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")]


def _pip_options() -> Iterator[tuple[str, str]]:
    *shared, own = (folder / "pip/pip.conf" for folder in _config_folders())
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


def _with_credentials(url: str, index_name: str) -> str:
    prefix = "UV_INDEX_" + "".join(c if c.isalnum() else "_" for c in index_name.upper())
    user, password = (os.environ.get(f"{prefix}_{part}", "") for part in ("USERNAME", "PASSWORD"))
    parts = urlsplit(url)
    if not (user or password) or "@" in parts.netloc:
        return url
    return parts._replace(netloc=f"{quote(user, safe='')}:{quote(password, safe='')}@{parts.netloc}").geturl()


def _uv_table(path: Path) -> dict[str, Any] | None:
    """None where the file is missing or says nothing to uv."""
    if not os.path.isfile(path):
        return None
    is_project = path.name == "pyproject.toml"
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        table = table.get("tool", {}).get("uv") if is_project else table
        return None if table is None else {**table, **table.get("pip", {})}
    except (OSError, ValueError, TypeError, AttributeError) as error:
        if is_project:
            return None  # as uv does: a project that is being edited must not stop other work
        raise InputError(f"cannot read uv's settings in {path}: {error}. Mend that file.") from error


def _uv_files() -> list[Path]:
    """From the most to the least specific."""
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        return [Path(chosen)]
    if is_true(os.environ.get("UV_NO_CONFIG", "")):
        return []
    nearby = (folder / name for folder in (Path.cwd(), *Path.cwd().parents) for name in ("uv.toml", "pyproject.toml"))
    *shared, own = (folder / "uv/uv.toml" for folder in _config_folders())
    system = [*reversed(shared), Path("/etc/uv/uv.toml")]
    project = (path for path in nearby if _uv_table(path) is not None)
    return [*islice(project, 1), own, *islice(filter(os.path.isfile, system), 1)]


def _uv_file_options(folder: Path, table: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for index in table.get("index", ()):
        if not index.get("explicit") and "url" in index:
            kind = "index-url" if index.get("default") else "extra-index-url"
            url = _with_credentials(_address(index["url"], folder), index.get("name", ""))
            yield "find-links" if index.get("format") == "flat" else kind, url
    if "index-url" in table:
        yield "index-url", _address(table["index-url"], folder)
    if table.get("no-index"):
        yield "no-index", ""
    if "index-strategy" in table:
        yield "index-strategy", table["index-strategy"]
    for name in ("extra-index-url", "find-links"):
        yield from ((name, _address(value, folder)) for value in table.get(name, ()))
    yield from (("trusted-host", host) for host in table.get("allow-insecure-host", ()))


def _uv_options() -> Iterator[tuple[str, str]]:
    """In uv's order: the first index is asked first, and the first value of a setting holds."""
    for variable, name, separator in (
        ("UV_DEFAULT_INDEX", "index-url", None),
        ("UV_INDEX_URL", "index-url", None),
        ("UV_INDEX", "extra-index-url", None),
        ("UV_EXTRA_INDEX_URL", "extra-index-url", None),
        ("UV_FIND_LINKS", "find-links", ","),
        ("UV_INDEX_STRATEGY", "index-strategy", None),
        ("UV_INSECURE_HOST", "trusted-host", None),
    ):
        for word in filter(None, os.environ.get(variable, "").split(separator)):
            label, named, url = word.partition("=")
            yield name, _with_credentials(url, label) if named and "/" not in label else word
    for path in _uv_files():
        try:
            yield from _uv_file_options(path.parent, _uv_table(path) or {})
        except (TypeError, AttributeError) as error:
            raise InputError(f"an index setting of uv's in {path} has the wrong type. Mend that file.") from error


def user_settings() -> IndexSettings:
    from_uv = list(_uv_options())
    first = dict(reversed(from_uv))
    winners = [(name, first[name]) for name in ("index-url", "no-index") if name in first]
    first_only = "extra-index-url" in first and first.get("index-strategy", "first-index") == "first-index"
    # pip's extra indexes are meant to add to the default one. Under uv's rule they would hide it.
    from_pip = [option for option in _pip_options() if not (first_only and option[0] == "extra-index-url")]
    settings = IndexSettings(first_index_only=first_only).with_options([*from_uv, *from_pip, *winners])
    # pip passes over a folder that is not there; uv would stop at it.
    return replace(settings, find_links=tuple(filter(_is_there, settings.find_links)))


def local_path(address: str) -> Path | None:
    return Path(unquote(urlsplit(address).path)) if address.startswith("file:") else None


def _is_there(address: str) -> bool:
    path = local_path(address)
    return path is None or path.exists()
