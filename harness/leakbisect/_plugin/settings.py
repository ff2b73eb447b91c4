"""What a test's markers and the command line ask for."""

import pytest

from .._errors import InputError
from .._here.request import request_for
from .._model.check import CheckRequest
from . import MARKER


def _from_flags(config: pytest.Config) -> dict[str, object]:
    return {"max_rate": config.option.leaks_max_rate, "budget": config.option.leaks_budget, "horizon": None}


def check_flags(config: pytest.Config) -> None:
    try:
        request_for("", **_from_flags(config))
    except InputError as error:
        raise pytest.UsageError(f"--leaks-{str(error).replace('max_rate', 'max-rate', 1)}") from None


def request_of(item: pytest.Item) -> CheckRequest:
    """A test's own marker outweighs its class's, its module's and the flags."""
    settings = _from_flags(item.config)
    for marker in reversed(list(item.iter_markers(MARKER))):
        if marker.args or marker.kwargs.keys() - settings.keys():
            raise InputError(f"{MARKER} takes only the keywords {', '.join(settings)}, as in max_rate='64 B'")
        settings |= marker.kwargs
    return request_for(item.name, **settings)
