"""Why an environment did not build, or is not the one that was asked for."""

from collections.abc import Callable

from .changes import listed


def _no_wheel(packages: list[str], python: str, has_source: bool) -> str:
    remedy = (
        "compile with --build-from-source, or choose another --python"
        if has_source
        else "there is no source for --build-from-source either, so choose another --python"
    )
    return f"no wheel of {', '.join(packages)} fits Python {python} on this machine; {remedy}"


def _of_its_time(pin: str, day: str, python: str, cause: str) -> str:
    return f"This ran on Python {python} with the packages of {day}, the time of {pin}. With today's it failed: {cause}"


SENTENCES: dict[str, Callable[..., str]] = {
    "did not build": lambda error: f"did not build: {error}",
    "needs another python": lambda cause: f"{cause} (another --python may have a wheel, or build it)",
    "no wheel": _no_wheel,
    # Notes on an environment
    "of its time": _of_its_time,
    "as bisect does": lambda python, day: (
        f"Using Python {python}{f' and the packages of {day}' * bool(day)}, as `bisect` does. "
        "For today's, add --env today."
    ),
    "undated packages": lambda packages: (
        f"the date does not hold for {', '.join(packages)}, for which the index gives no upload times"
    ),
    "other builds": lambda build, versions: (
        f"The index has no +{build} build of {listed(versions)}, so another build stands in for each."
    ),
    "pins moved": lambda packages: f"{', '.join(packages)} could not stay pinned",
    "requirement overruled": lambda requirements: (
        f"your project's requirement was overruled to install {', '.join(requirements)}"
    ),
    "date moved": lambda asked, used: f"nothing fits on {asked}; resolved as of {used or 'today'}",
    "installed by pip": lambda error: f"pip installed it, since uv could not: {error}",
}
