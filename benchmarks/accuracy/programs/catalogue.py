"""Each script twice: as it is, and with its planted leak."""

from pathlib import Path

from ..family import Member
from ..scoring import Truth

SCRIPTS = Path(__file__).with_name("scripts")
ONE_THREAD = tuple((f"{pool}_THREADS", "1") for pool in ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "POLARS_MAX"))
"""So that a program can run on each core."""
# How fast a program leaks depends on how fast it runs, so no rate is known.
_VARIANTS = {"clean": (Truth(False), ()), "leaking": (Truth(True, None, "memory", "second"), ("--leak",))}


def members() -> list[Member]:
    sources = {script.stem.replace("_", "-"): script.read_text() for script in sorted(SCRIPTS.glob("*.py"))}
    return [
        Member(f"{name}.{variant}", name, source, truth, "script", arguments)
        for name, source in sources.items()
        for variant, (truth, arguments) in _VARIANTS.items()
    ]
