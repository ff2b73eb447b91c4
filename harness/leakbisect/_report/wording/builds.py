"""Why an environment did not build, or is not the one that was asked for."""

from collections.abc import Callable

SENTENCES: dict[str, Callable[..., str]] = {
    "did not build": lambda error: f"did not build: {error}",
    "needs another python": lambda cause: f"{cause} (another --python may have a wheel, or build it)",
    # Notes on an environment
    "pins moved": lambda packages: f"{', '.join(packages)} could not stay pinned",
    "requirement overruled": lambda requirements: (
        f"your project's requirement was overruled to install {', '.join(requirements)}"
    ),
    "date moved": lambda asked, used: f"nothing fits on {asked}; resolved as of {used or 'today'}",
    "installed by pip": lambda error: f"pip installed it, since uv could not: {error}",
}
