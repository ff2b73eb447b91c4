"""Talks to simple indexes (PEP 503, 592, 691, 700) and find-links locations."""

import contextlib
import os
import time
import warnings
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any
from urllib.parse import unquote, urlsplit

import pypi_simple
import requests
from packaging.utils import canonicalize_name

from .._errors import OutsideError
from .release import File
from .settings import IndexSettings, credentials_in, local_path, without_credentials

_ARCHIVES = (".whl", ".tar.gz", ".zip", ".tar.bz2", ".tgz")
_TIMEOUT = 30
_RETRIES = 4
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 30
_NEXT_STEP = "Check the network and your pip or uv index settings, then run the command again."

# PEP 629 asks for a warning on a newer minor version of the API, but users can do nothing about it.
warnings.filterwarnings("ignore", category=pypi_simple.UnexpectedRepoVersionWarning)


class Forbidden(OutsideError):
    pass


def _day(moment: datetime | None) -> str | None:
    return (moment.astimezone(UTC) if moment.tzinfo else moment).date().isoformat() if moment else None


def _tidied(page: Any) -> Any:
    """A JSON page without the optional fields that we do not read, or that one careless upload can spoil."""
    files = []
    for file in page["files"]:
        kept = {"filename": file["filename"], "url": file["url"], "hashes": file.get("hashes") or {}}
        kept["yanked"] = bool(file.get("yanked"))
        if isinstance(file.get("requires-python"), str):
            kept["requires-python"] = file["requires-python"]
        if isinstance(file.get("size"), int):
            kept["size"] = file["size"]
        with contextlib.suppress(KeyError, TypeError, ValueError):
            kept["upload-time"] = datetime.fromisoformat(file["upload-time"]).isoformat()
        files.append(kept)
    return {"meta": {"api-version": page["meta"]["api-version"]}, "name": page["name"], "files": files}


def _named_by_address(package: pypi_simple.DistributionPackage, project: str) -> pypi_simple.DistributionPackage:
    """A web server's listing shortens the text of long links, so pip goes by their addresses."""
    if package.version is None or "%" in package.filename:
        package.filename = unquote(urlsplit(package.url).path.rpartition("/")[2])
        with contextlib.suppress(ValueError):
            package.project, package.version, _ = pypi_simple.parse_filename(package.filename, project)
    return package


def _from_html(project: str, html: bytes, url: str) -> list[pypi_simple.DistributionPackage]:
    """With `data-upload-time`, which is no standard, but which PyTorch's index gives and uv reads."""
    packages = []
    for link in pypi_simple.RepositoryPage.from_html(html, url).links:
        packages.append(package := pypi_simple.DistributionPackage.from_link(link, project))
        with contextlib.suppress(ValueError):
            package.upload_time = datetime.fromisoformat(link.get_str_attrib("data-upload-time") or "")
    return packages


def _files(packages: Iterable[pypi_simple.DistributionPackage], project: str) -> list[File]:
    return [
        File(
            package.filename,
            package.version,
            without_credentials(package.url),
            package.digests.get("sha256"),
            _day(package.upload_time),
            package.is_yanked,
            package.requires_python,
            package.size,
        )
        for package in (_named_by_address(package, project) for package in packages)
        if package.version
        and package.filename.endswith(_ARCHIVES)
        and canonicalize_name(package.project or "") == project
    ]


class Client:
    def __init__(self, settings: IndexSettings, patient: bool, served: dict[str, bool]) -> None:
        """`served` keeps the answers of `serves` for other clients."""
        self._settings, self._served = settings, served
        default = pypi_simple.PYPI_SIMPLE_ENDPOINT if settings.default is None else settings.default
        self.indexes = [] if settings.no_index else [*settings.extra, *filter(None, [default])]
        addresses = [*self.indexes, *settings.find_links, *(source.index for source in settings.sources)]
        self._credentials = {
            urlsplit(without_credentials(address)).netloc: credentials
            for address in addresses
            if (credentials := credentials_in(address))
        }
        timeout = os.environ.get("UV_HTTP_TIMEOUT", "")
        self._timeout = int(timeout) if timeout.isdecimal() and int(timeout) else _TIMEOUT if patient else 5
        self._retries = _RETRIES if patient else 1
        self._session = requests.Session()

    def listed(self, index: str, project: str) -> list[File]:
        if index in self._settings.flat:
            return self.linked(index, project)
        return _files(self._page(f"{index.rstrip('/')}/{project}/", project), project)

    def linked(self, location: str, project: str) -> list[File]:
        """From a page or a folder that has the files of all projects."""
        return _files(self._page(location, project), project)

    def has_credentials(self, address: str) -> bool:
        address = without_credentials(address)
        return urlsplit(address).netloc in self._credentials or bool(requests.utils.get_netrc_auth(address))

    def serves(self, url: str) -> bool:
        if url not in self._served:
            self._served[url] = self._headers(url, "GET") is not None
        return self._served[url]

    def size(self, url: str) -> int:
        """0 where the server does not say."""
        length = (self._headers(url, "HEAD") or {}).get("Content-Length", "")
        return int(length) if length.isdecimal() else 0

    def _headers(self, url: str, method: str) -> Mapping[str, str] | None:
        """Of a successful answer. Its body is not read."""
        with (
            contextlib.suppress(OSError, ValueError),
            self._request(without_credentials(url), "*/*", method, stream=True) as response,
        ):
            return response.headers if response.ok else None
        return None

    def download(self, file: File) -> bytes:
        path = local_path(file.url)
        response = None if path else self._get(file.url, "*/*")
        return path.read_bytes() if path else response.content if response else b""

    def metadata(self, file: File) -> bytes:
        """Empty where the index does not serve it beside the file (PEP 658)."""
        with contextlib.suppress(OSError, OutsideError):
            return self.download(file._replace(url=file.url.partition("#")[0] + ".metadata"))
        return b""

    def _page(self, url: str, project: str) -> list[pypi_simple.DistributionPackage]:
        if path := local_path(url):
            page = path / "index.html" if path.is_dir() else path
            if page.is_file():
                return _from_html(project, page.read_bytes(), page.as_uri())
            links = (pypi_simple.Link(child.name, child.as_uri(), {}) for child in path.glob("*"))
            return [pypi_simple.DistributionPackage.from_link(link, project) for link in links]
        response = self._get(url, pypi_simple.ACCEPT_JSON_PREFERRED)
        if response is None:
            return []
        kind = response.headers.get("Content-Type", "text/html")
        try:
            if "json" in kind:
                return pypi_simple.ProjectPage.from_json_data(_tidied(response.json()), response.url).packages
            if "html" not in kind:
                raise ValueError(kind)
            return _from_html(project, response.content, response.url)
        except (ValueError, LookupError, TypeError, pypi_simple.UnsupportedRepoVersionError) as error:
            raise OutsideError(
                f"{without_credentials(url)} did not answer with a package list. Check the index address "
                "in your pip or uv settings; it usually ends in /simple."
            ) from error

    def _get(self, url: str, accept: str) -> requests.Response | None:
        """None for what is not there. Passing faults are retried, each time after twice the pause."""
        url = without_credentials(url)
        place = f"the package index at {urlsplit(url).netloc}"
        for attempt in range(self._retries + 1):
            pause = _FIRST_PAUSE * 2**attempt
            try:
                response = self._request(url, accept)
            except requests.exceptions.SSLError as error:
                raise OutsideError(f"{place} has a certificate that is not trusted. Set SSL_CERT_FILE.") from error
            except ValueError as error:
                raise OutsideError(f"{url} is not an index's address. {_NEXT_STEP}") from error
            except OSError as error:
                fault = "timed out" if "timed out" in str(error) else "cannot be reached"
            else:
                if response.ok or response.status_code in (404, 410):
                    return response if response.ok else None
                fault = f"answered HTTP {response.status_code}"
                if response.status_code in (401, 403):
                    kind = Forbidden if response.status_code == 403 else OutsideError
                    raise kind(f"{place} {fault}. Check the credentials in your pip or uv settings.")
                if response.status_code < 500 and response.status_code not in (408, 429):
                    raise OutsideError(f"{place} {fault}. {_NEXT_STEP}")
                if (asked := response.headers.get("Retry-After", "")).isdecimal():
                    pause = min(max(pause, int(asked)), _LONGEST_PAUSE)
            if attempt < self._retries:
                time.sleep(pause)
        raise OutsideError(f"{place} {fault}, {self._retries + 1} times in a row. {_NEXT_STEP}")

    def _request(self, url: str, accept: str, method: str = "GET", stream: bool = False) -> requests.Response:
        host = urlsplit(url)
        verify: bool | str = self._settings.certificate or os.environ.get("SSL_CERT_FILE") or True
        trusted = {name.removeprefix("https://").rstrip("/") for name in self._settings.trusted_hosts}
        if {host.netloc, host.hostname} & trusted:
            verify = False
        auth = self._credentials.get(host.netloc)
        return self._session.request(
            method, url, headers={"Accept": accept}, auth=auth, timeout=self._timeout, verify=verify, stream=stream
        )
