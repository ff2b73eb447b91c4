"""The corpus's results/ stays small enough to read and to ship, and agrees with its evidence."""

from leakbisect._corpus import known_leaks
from support.user import ROOT

RESULTS = ROOT / "results"


def test_the_results_keep_within_their_sizes():
    assert len((RESULTS / "README.md").read_bytes().splitlines()) < 400
    assert (RESULTS / "index.html").stat().st_size < 3e6
    assert sum(path.stat().st_size for path in RESULTS.rglob("*") if path.is_file()) < 30e6


def test_the_index_that_ships_was_made_from_the_evidence():
    """`audit` takes it on trust. `nox -s report` mends it."""
    indexed = {RESULTS / entry.evidence: entry.crc32 for entry in known_leaks.read_index(RESULTS / known_leaks.FILE)}
    assert indexed == {
        path: known_leaks.checksum(path.read_bytes()) for path in RESULTS.glob("evidence/*/bisect-*.json")
    }
