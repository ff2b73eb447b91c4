"""All the advice that the corpus's evidence gives is safe to follow, going by that evidence itself."""

import csv
import re
import shutil
from collections import defaultdict
from dataclasses import replace

import pytest
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from leakbisect._corpus import auditing, known_leaks
from leakbisect._corpus.advice import advice_for
from leakbisect._corpus.cases import load_corpus
from leakbisect._model.evidence import Results
from leakbisect._model.findings import Bisection
from leakbisect._report.pages.publish import render
from support.user import ROOT

pytestmark = pytest.mark.xdist_group("advice")

MEND = "`leakbisect corpus --advice --results results` measures what is missing"


class Truth:
    def __init__(self, evidence):
        self.bisections = [each for each in evidence if isinstance(each, Bisection) and each.searched == "releases"]
        self.yanked, self.leaking, self.higher, self.clean = (defaultdict(set) for _ in range(4))
        for found in self.bisections:
            suspects = (version for window in found.windows for version in window.suspects)
            inside = {Version(version) for version in (*found.in_windows, *suspects)}
            (self.higher if found.threshold else self.leaking)[found.package] |= inside
            self.yanked[found.package] |= {Version(row.version) for row in found.releases if row.yanked}
            clean = {Version(version) for version, probe in found.by_version.items() if probe.is_clean} - inside
            self.clean[found.package, found.workload] |= clean
            self.clean[found.package, None] |= clean

    def is_fit(self, package, version):
        return Version(version) not in self.yanked[package] | self.leaking[package] | self.higher[package]

    def check(self, package, case, release=None, pin=None):
        if release:
            assert self.is_fit(package, release), (case, release)
            assert Version(release) in self.clean[package, case], (case, release)
        if pin:
            allowed = SpecifierSet(pin)
            assert not list(allowed.filter(self.leaking[package], prereleases=True)), (case, pin)
            assert len(allowed) <= 3, (case, pin)
            assert not release or release in allowed, (case, pin)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Rendered afresh, since the committed pages may lag behind the evidence."""
    folder = tmp_path_factory.mktemp("results")
    shutil.copy(ROOT / "results/.leakbisect", folder)
    shutil.copytree(ROOT / "results/evidence", folder / "evidence")
    assert render(Results(folder)) == []
    return folder


@pytest.fixture(scope="module")
def truth(folder):
    return Truth(Results(folder).load()[0])


@pytest.fixture(scope="module")
def index(folder):
    return known_leaks.read_index(folder / known_leaks.FILE)


def test_the_data_files_advise_only_what_is_safe(folder, index, truth):
    for entry in index:
        truth.check(entry.package, entry.case, entry.upgrade_to or entry.go_back_to, entry.pin)
    with open(folder / "results.csv") as table:
        rows = [row for row in csv.DictReader(table) if row["pin"]]
    for row in rows:
        truth.check(row["package"], row["case"], row["upgrade_to"], row["pin"])
    assert {row["case"] for row in rows} >= {entry.case for entry in index if entry.pin} != set()


def test_the_pages_advise_only_what_is_safe(folder, index, truth):
    packages = {found.package for found in truth.bisections}
    # Where no release is free of every leak, the page says so, and its pin keeps out only its own.
    caveat = "is known to be free of leaks"
    checked = 0
    for path in folder.rglob("*.md"):
        text = re.sub(r"[\\`]|\*\*", "", path.read_text()).replace("&gt;", ">").replace("&lt;", "<")
        case = path.stem if path.parent.name == "cases" else None
        releases = re.findall(
            r"(?:Upgrade|Upgrade to:|Go back to|Use) ([\w-]+) (?:to )?(\d+(?:\.\w+)+)(?![\w.]*=)", text
        )
        pins = [] if caveat in text else re.findall(r"(?:Avoid it with:|require) ([\w-]+)([<>!][^\s]*[\w*])", text)
        for package, release in releases:
            if package in packages:
                truth.check(package, case if (package, case) in truth.clean else None, release=release)
        for package, pin in pins:
            truth.check(package, case, pin=pin)
        checked += len(releases) + len(pins)
    assert checked > 3 * sum(bool(entry.pin) for entry in index)


def test_audit_and_the_look_up_advise_only_what_is_safe(index, truth):
    known, hits = list(map(known_leaks.parsed, index)), 0
    for found in (found for found in truth.bisections if not found.threshold):
        package, own = found.package, [each for each in known if each.entry.package == found.package]
        for version in map(Version, found.in_windows):
            advice = advice_for(package, version, own)
            truth.check(package, None, advice.upgrade_to or advice.go_back_to, advice.pin)
            for hit in auditing.audit([auditing.Dependency(package, SpecifierSet(f"=={version}"))], own).hits:
                truth.check(package, hit.case, hit.upgrade_to or hit.go_back_to, hit.pin)
                hits += bool(hit.upgrade_to)
    assert hits > len(index)


def test_every_fixed_leak_has_an_upgrade_or_a_reason_for_none(index, truth):
    """A new case can open a window over the release that another case advised."""
    unfixed = {entry.package for entry in index for window in entry.windows if not window.first_fixed}
    advised = {entry.case for entry in index if entry.upgrade_to}

    def was_tried(found):
        later = (version for version in found.by_version if Version(version) > Version(found.windows[-1].last_bad))
        return any(truth.is_fit(found.package, version) for version in later)

    leaks = (found for found in truth.bisections if found.specifier and not found.threshold)
    lacking = (found for found in leaks if found.package not in unfixed and found.workload not in advised)
    assert [found.workload for found in lacking if not was_tried(found)] == [], MEND


def test_the_pages_have_the_prose_of_the_corpus_as_it_is_today(tmp_path):
    stored = next(each for each in Results(ROOT / "results").of("pipe-pickle") if isinstance(each, Bisection))
    results = Results(tmp_path)
    results.save(replace(stored, about=replace(stored.about, cause="an outdated cause")))
    render(results)
    [entry] = known_leaks.read_index(tmp_path / known_leaks.FILE)
    assert entry.cause == load_corpus().cases["pipe-pickle"].cause
    assert "an outdated cause" not in (tmp_path / "README.md").read_text()
