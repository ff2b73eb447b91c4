"""Which processor a Python runs on here. Apple Silicon is younger than Python 3.7, which it can only emulate."""

import functools
import platform
import subprocess

from packaging import tags

Minor = tuple[int, int]
_FIRST_ON_APPLE_SILICON: Minor = (3, 8)


def is_apple_silicon() -> bool:
    return (platform.system(), platform.machine()) == ("Darwin", "arm64")


@functools.cache
def has_rosetta() -> bool:
    return subprocess.run(["/usr/bin/arch", "-x86_64", "/usr/bin/true"], capture_output=True).returncode == 0


def _has_no_native_build(minor: Minor) -> bool:
    return minor < _FIRST_ON_APPLE_SILICON and is_apple_silicon()


def is_emulated(minor: Minor) -> bool:
    """Whether its x86-64 build stands in."""
    return _has_no_native_build(minor) and has_rosetta()


def is_unavailable(minor: Minor) -> bool:
    return _has_no_native_build(minor) and not has_rosetta()


def wheel_platforms(minor: Minor) -> list[str]:
    """The best first."""
    return list(tags.mac_platforms(arch="x86_64") if is_emulated(minor) else tags.platform_tags())
