"""Every error that PyAV raises for a missing file leaks its message.

Symptom: a service grows with each file that it fails to open.
Cause: FFmpegError sets errno and strerror before OSError.__init__, which overwrites them without releasing them.
Fix: the two attributes are set after that call.
"""

import contextlib

import av


def step() -> None:
    with contextlib.suppress(FileNotFoundError):
        av.open("missing.mp4")
