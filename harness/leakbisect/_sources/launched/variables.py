"""The environment variables that a workload starts with."""

import os
from collections.abc import Iterable
from pathlib import Path

from .launch import INSIDE, Launch

ALWAYS_INHERITED = (
    *("LANG", "LC_ALL", "LC_CTYPE", "TZ", "USER", "LOGNAME"),
    # Without these, older OpenBLAS builds crash on processors that they misjudge.
    *("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"),
)
DEVICES = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
"""A program gets these from the machine that it runs on. On a cluster's node, Ray has set them."""
# mimalloc would make a gigabyte writable at once, and a leak inside that looks like a buffer being filled. Committing
# memory as it is handed out, which is mimalloc's way on other systems, touches no more pages and no fewer.
_LAZY_MIMALLOC = {"MIMALLOC_ARENA_EAGER_COMMIT": "0", "MIMALLOC_EAGER_COMMIT": "0"}


def of_this_machine(names: Iterable[str] = ALWAYS_INHERITED) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}


def variables_of(launch: Launch) -> dict[str, str]:
    search_path = [*map(str, launch.search_path), os.environ.get("PATH", os.defpath)]
    variables = {
        "LANG": "C.UTF-8",
        **of_this_machine(),
        "PATH": os.pathsep.join(search_path),
        "MPLBACKEND": "Agg",
        **_LAZY_MIMALLOC,
        **{"PYTHONNOUSERSITE" if launch.own_folder else "PYTHONDONTWRITEBYTECODE": "1"},
        **dict(launch.variables),
    }
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, [str(INSIDE), variables.get("PYTHONPATH")]))
    # The user's own interpreter may keep its packages below their real home.
    if launch.own_folder is None:
        variables.setdefault("PYTHONUSERBASE", os.environ.get("PYTHONUSERBASE", str(Path.home() / ".local")))
    return variables
