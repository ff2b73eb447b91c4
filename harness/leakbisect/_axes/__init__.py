"""What a search ranges over."""

from .._model.contents import PYTHON
from .interpreters import Interpreters
from .releases import Releases
from .versions import VersionAxis


def axis_for(package: str) -> type[VersionAxis]:
    return Interpreters if package == PYTHON else Releases
