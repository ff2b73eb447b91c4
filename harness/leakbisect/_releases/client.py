"""Talks to simple indexes (PEP 503, 592, 691, 700) and find-links locations."""

import os
import ssl
from datetime import UTC
from urllib.parse import unquote, urlsplit

import pypi_simple
import requests
from packaging.utils import canonicalize_name
from requests.adapters import HTTPAdapter, Retry

from .._errors import OutsideError
from .release import File
from .settings import IndexSettings, local_path

_ARCHIVES = (".whl", ".tar.gz", ".zip", ".tar.bz2", ".tgz")
_TIMEOUT = 30


def _without_credentials(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


class Client:
    def __init__(self, settings: IndexSettings, patient: bool) -> None:
        self._settings = settings
        default = settings.default or pypi_simple.PYPI_SIMPLE_ENDPOINT
        self._indexes = [] if settings.no_index else [*settings.extra, default]
        self._credentials = {
            parts.netloc.rpartition("@")[2]: (unquote(parts.username or ""), unquote(parts.password or ""))
            for parts in map(urlsplit, [*self._indexes, *settings.find_links])
            if "@" in parts.netloc
        }
        self._timeout = float(os.environ.get("UV_HTTP_TIMEOUT") or (_TIMEOUT if patient else 5))
        retry = Retry(
            total=4 if patient else 0,
            backoff_factor=0.25,
            status_forcelist=(429, *range(500, 600)),
            raise_on_status=False,
        )
        self._session = requests.Session()
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(max_retries=retry))

    def files(self, project: str) -> list[File]:
        packages: list[pypi_simple.DistributionPackage] = []
        for index in self._indexes:
            packages += self._page(f"{index.rstrip('/')}/{project}/", project)
            if packages and self._settings.first_index_only:
                break
        for location in self._settings.find_links:
            packages += self._page(location, project)
        files = {
            package.filename: File(
                package.filename,
                package.version,
                _without_credentials(package.url),
                package.digests.get("sha256"),
                package.upload_time.astimezone(UTC).date().isoformat() if package.upload_time else None,
                package.is_yanked,
                package.requires_python,
            )
            # Where two places have the same file, the one that knows its date comes last and wins.
            for package in sorted(packages, key=lambda package: package.upload_time is not None)
            if package.version
            and package.filename.endswith(_ARCHIVES)
            and canonicalize_name(package.project or "") == project
        }
        return list(files.values())

    def download(self, file: File) -> bytes:
        path = local_path(file.url)
        response = None if path else self._get(file.url, "*/*")
        return path.read_bytes() if path else response.content if response else b""

    def _page(self, url: str, project: str) -> list[pypi_simple.DistributionPackage]:
        if path := local_path(url):
            page = path / "index.html" if path.is_dir() else path
            if page.is_file():
                return pypi_simple.ProjectPage.from_html(project, page.read_bytes(), page.as_uri()).packages
            links = (pypi_simple.Link(child.name, child.as_uri(), {}) for child in path.glob("*"))
            return [pypi_simple.DistributionPackage.from_link(link, project) for link in links]
        response = self._get(url, pypi_simple.ACCEPT_JSON_PREFERRED)
        try:
            return pypi_simple.ProjectPage.from_response(response, project).packages if response else []
        except (ValueError, pypi_simple.UnsupportedRepoVersionError) as error:
            raise OutsideError(
                f"{_without_credentials(url)} did not answer with a package list. Check the index address "
                "in your pip or uv settings; it usually ends in /simple."
            ) from error

    def _get(self, url: str, accept: str) -> requests.Response | None:
        url = _without_credentials(url)
        host = urlsplit(url)
        verify: bool | str = self._settings.certificate or os.environ.get("SSL_CERT_FILE") or True
        if {host.netloc, host.hostname} & set(self._settings.trusted_hosts):
            verify = False
        try:
            response = self._session.get(
                url,
                headers={"Accept": accept},
                auth=self._credentials.get(host.netloc),
                timeout=self._timeout,
                verify=verify,
            )
        except OSError as error:
            cause = "cannot be reached"
            if isinstance(error, requests.exceptions.SSLError | ssl.SSLError):
                cause = "has a certificate that is not trusted (set SSL_CERT_FILE)"
            elif "timed out" in str(error):
                cause = "timed out"
            raise OutsideError(
                f"the package index at {host.netloc} {cause}. Check the network and your pip or uv index "
                "settings, then run the command again."
            ) from error
        if response.status_code == 404:
            return None
        if not response.ok:
            refused = response.status_code in (401, 403)
            remedy = "Check the credentials in your pip or uv settings." if refused else "Try again later."
            raise OutsideError(f"the package index at {host.netloc} answered HTTP {response.status_code}. {remedy}")
        return response
