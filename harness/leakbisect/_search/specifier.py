"""A version specifier that excludes given releases."""

from collections.abc import Collection, Sequence
from itertools import groupby

from packaging.version import Version


def excluding(bad: Collection[Version], known: Sequence[Version], whole_series: bool = False) -> str:
    """`known` is every release in order. With `whole_series`, x.y stands for all of x.y.*."""
    if whole_series:
        return ",".join(f"!={version}.*" for version in sorted(bad))
    clauses = []
    unfixed = len(known)
    while unfixed and known[unfixed - 1] in bad:
        unfixed -= 1
    for (major, minor), group in groupby(known[:unfixed], lambda version: (version.major, version.minor)):
        series = list(group)
        if len(series) > 1 and all(version in bad and not version.epoch for version in series):
            clauses.append(f"!={major}.{minor}.*")
        else:
            clauses += [f"!={version}" for version in series if version in bad]
    # With no fix yet, the next release is as likely to leak.
    return ",".join([*clauses, *([f"<{known[unfixed]}"] if unfixed < len(known) else [])])
