"""What to tell the user when an environment does not build."""

from .._errors import BuildError
from .._model.remark import Remark, remark


def failed_build(error: BuildError) -> Remark:
    failure = remark("did not build", error=str(error))
    return remark("needs another python", failure) if "Failed to build" in str(error) else failure
