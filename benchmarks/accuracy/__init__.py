"""How often leakbisect and other detectors are wrong, on generated workloads and on the real cases."""

from .command import main

__all__ = ["main"]
