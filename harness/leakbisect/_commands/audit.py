"""`audit`: reads the user's environments, and checks their packages against the known leaks. It runs nothing."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .._corpus import auditing, known_leaks
from .._corpus.auditing import AuditResult, coverage, dependencies_of
from .._envs.files import Listing, read_listing, read_script_metadata
from .._errors import InputError, LeakbisectError
from .._model.change import PYTHON
from .._parsing import read_text
from .status import Status


def _active_environment() -> Path:
    if prefix := os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX"):
        return Path(prefix)
    from .._envs.build.interpreters import active_interpreter  # slow to import, and a commit hook names its files

    return active_interpreter().parents[1]


def _read_packages(env: Path | None) -> Listing:
    if env is None:
        return read_listing(_active_environment(), to_install=False)
    if env.suffix != ".py" or env.name == "setup.py" or env.is_dir():
        return read_listing(env, to_install=False)
    block = read_script_metadata(read_text(env), env.name)
    if block is None:
        raise InputError(f"{env} has no PEP 723 block. Give its requirements file, or its environment's folder.")
    return block


def _load_known_leaks(results: Path, ignored: Collection[str]) -> known_leaks.KnownLeaks:
    known = known_leaks.load(results)
    if not known.packages:
        message = (
            "could not tell: there are no stored bisections to check against. Run `leakbisect bisect` first, "
            "or give --results the folder that holds them."
        )
        raise LeakbisectError(" ".join([*known.problems, message]))
    cases = {bisection.entry.case for bisection in known.bisections}
    # No error, since a hook's settings must outlive a case that is renamed.
    unused = [f"--ignore {name} has no effect: no bisection has that name." for name in ignored if name not in cases]
    kept = [bisection for bisection in known.bisections if bisection.entry.case not in ignored]
    return known_leaks.KnownLeaks(kept, [*known.problems, *unused])


def _audit_environment(env: Path | None, known: known_leaks.KnownLeaks) -> AuditResult:
    listing = _read_packages(env)
    wanted = dependencies_of(listing)
    if not (wanted or listing.requirements):
        raise InputError(" ".join([*listing.notes, f"{env} lists no released package. Give a freeze or a lock."]))
    result = auditing.audit(wanted, known.bisections)
    unmeasured, notes = coverage(wanted, known.bisections)
    result.notes += notes
    names = {want.package for want in wanted}
    if PYTHON not in names:
        result.notes += dict.fromkeys(
            f"No Python version is stated; python {auditing.window_text(leak)} leaks in {leak.case}."
            for leak in known.leaks
            if leak.package == PYTHON and (not leak.companions or leak.companions & names)
        )
    if result.hits and (listing.conda or any(other.conda for _, other in listing.alternatives)):
        result.notes.append("The windows were measured on the package index's builds; conda's may differ.")
    covered = tuple(sorted(names & known.packages))
    name = str(env or "the active environment")
    return AuditResult(name, result, len(names), covered, tuple(unmeasured), tuple(listing.notes))


@dataclass
class Audits:
    results: list[AuditResult] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    """The error for each file that could not be audited."""
    remarks: list[str] = field(default_factory=list)
    """Problems with the known leaks that the files were checked against."""

    def status(self, only_leaks: bool) -> Status:
        if any(result.audit.hits for result in self.results):
            return Status.LEAK
        has_doubts = any(result.audit.doubts for result in self.results)
        return Status.COULD_NOT_TELL if has_doubts and not only_leaks else Status.ANSWERED


def audit(envs: Sequence[Path], results: Path, ignored: Collection[str] = ()) -> Audits:
    """Audits each file on its own, so that a bad one hides no leak in another. With none, the active environment."""
    for env in envs:
        if not os.path.exists(env):
            raise InputError(
                f"there is no {env}. Give a requirements, lock, project or conda file, or an environment's folder."
            )
    known = _load_known_leaks(results, ignored)
    audits = Audits(remarks=known.problems)
    for chosen in dict.fromkeys(envs) or [None]:
        try:
            audits.results.append(_audit_environment(chosen, known))
        except InputError as error:
            audits.refusals.append(str(error))
    return audits
