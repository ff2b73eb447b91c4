"""What is really installed in an environment."""

import hashlib
import json
from collections.abc import Iterable
from email.parser import HeaderParser
from importlib import metadata
from pathlib import Path

from packaging.utils import canonicalize_name

from .recipe import Package


def site_folders(prefix: Path) -> list[str]:
    return sorted({str(folder.resolve()) for folder in prefix.glob("lib/python3*/site-packages")})


def _source(distribution: metadata.Distribution) -> str:
    try:
        origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    except ValueError:
        return "local"  # of unknown origin, so its evidence is not reused
    if (distribution.read_text("INSTALLER") or "").strip() == "conda":
        return "conda"
    if origin:
        return "local" if origin.get("url", "").startswith("file:") else "url"
    in_site = Path(str(distribution.locate_file(""))).name in ("site-packages", "dist-packages")
    return "index" if in_site else "local"


def installed(search_path: Iterable[str]) -> tuple[Package, ...]:
    """The hash is that of the list of installed files, since the archive is no longer known."""
    packages: dict[str, Package] = {}
    for distribution in metadata.distributions(path=list(search_path)):
        text = distribution.read_text("METADATA") or distribution.read_text("PKG-INFO") or distribution.read_text("")
        fields = HeaderParser().parsestr((text or "").partition("\n\n")[0])
        if fields["Name"] and fields["Version"]:
            name = canonicalize_name(fields["Name"])
            # Scripts hold the environment's path, and bytecode comes and goes.
            files = (distribution.read_text("RECORD") or "").splitlines()
            own = sorted(line for line in files if not line.startswith("..") and ".pyc" not in line)
            digest = "record:" + hashlib.sha256("\n".join(own).encode()).hexdigest() if own else None
            packages.setdefault(name, Package(name, fields["Version"], digest, _source(distribution)))
    return tuple(sorted(packages.values()))


def conda_packages(prefix: Path) -> tuple[Package, ...]:
    records = (json.loads(path.read_bytes()) for path in sorted(prefix.glob("conda-meta/*.json")))
    return tuple(
        Package(
            r["name"],
            f"{r['version']}={r['build']}",
            f"sha256:{r['sha256']}" if r.get("sha256") else None,
            "conda",
        )
        for r in records
    )
