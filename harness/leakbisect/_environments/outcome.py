"""What is remembered of building a recipe."""

from dataclasses import dataclass
from datetime import date

from .._errors import BuildError
from .._model.contents import Contents
from .uv_conflicts import NoWheel


@dataclass(frozen=True)
class BuildOutcome:
    contents: Contents | None = None
    folder: str = ""
    failure: str = ""
    output: str = ""
    seconds: float = 0
    was_cut_short: bool = False
    """By the time limit or a kill, which is no fact about the release."""
    expires: date | None = None
    """Without a date that has passed, tomorrow's resolution may differ."""
    no_wheel: tuple[list[str], str, bool] | None = None

    @property
    def error(self) -> BuildError:
        return NoWheel(*self.no_wheel, self.output) if self.no_wheel else BuildError(self.failure, self.output)

    @property
    def is_current(self) -> bool:
        return self.expires is None or date.today() < self.expires
