"""`audit`: from the user's words to a result."""

import os
import sys
from pathlib import Path

from .._audit import known, match
from .._audit.match import AuditResult
from .._audit.wants import wants
from .._envfiles import Listing, read_listing, read_script_metadata, read_text
from .._errors import InputError, LeakbisectError
from .._model.contents import PYTHON
from .status import Status


def _listing(env: Path | None) -> Listing:
    if env is None:
        active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX") or sys.prefix
        return read_listing(Path(active), to_install=False)
    if not os.path.exists(env):
        raise InputError(
            f"there is no {env}. Give a requirements, lock, project or conda file, or an environment's folder."
        )
    if env.suffix != ".py" or env.name == "setup.py" or env.is_dir():
        return read_listing(env, to_install=False)
    block = read_script_metadata(read_text(env), env.name)
    if block is None:
        raise InputError(f"{env} has no PEP 723 block. Give its requirements file, or its environment's folder.")
    return block


def audit(env: Path | None, results: Path) -> AuditResult:
    listing = _listing(env)
    wanted = wants(listing)
    if not (wanted or listing.requirements):
        raise InputError(" ".join([*listing.notes, f"{env} lists no released package. Give a freeze or a lock."]))
    knowledge = known.load([results, known.corpus_results()])
    if not knowledge.packages:
        raise LeakbisectError(
            " ".join(knowledge.problems)
            + " " * bool(knowledge.problems)
            + "could not tell: there are no stored bisections to check against. Run `leakbisect bisect` first, "
            "or give --results the folder that holds them."
        )
    result = match.audit(wanted, knowledge.leaks)
    names = {want.package for want in wanted}
    if PYTHON not in names:
        result.notes += dict.fromkeys(
            f"No Python version is stated; python {match.window_text(leak)} leaks in {leak.case}."
            for leak in knowledge.leaks
            if leak.package == PYTHON and (not leak.companions or leak.companions & names)
        )
    if result.hits and (listing.conda or any(other.conda for _, other in listing.alternatives)):
        result.notes.append("The windows were measured on the package index's builds; conda's may differ.")
    covered = tuple(sorted(names & knowledge.packages))
    return AuditResult(
        str(env or "the active environment"), result, len(names), covered, (*listing.notes, *knowledge.problems)
    )


def status_of_audit(result: AuditResult) -> Status:
    return Status.LEAK if result.audit.hits else Status.COULD_NOT_TELL if result.audit.doubts else Status.ANSWERED
