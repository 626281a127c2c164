"""How operations have captures processed, and how they report problems that do not stop them."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Protocol

from egodata_assets.core.lake import Lake
from egodata_assets.pipeline import staleness
from egodata_assets.pipeline.run import user_programs

type Process = Callable[[Sequence[str]], None]  # brings these captures up to date, in this order


class Reporter(Protocol):
    """The receiver of what an operation has to say about single inputs while it carries on with the rest."""

    def warn(self, text: str) -> None:
        """Report something that the user should know."""

    def error(self, error: BaseException, about: str = "") -> None:
        """Report an input that could not be used. `about` goes before the error's message."""


def process_later(captures: Sequence[str]) -> None:
    """Process nothing. A decision marks its captures as pending, so the sensor or the next command takes them."""


def stale_among(lake: Lake, captures: Collection[str]) -> list[str]:
    """Return those of the captures that need a run, each after the captures that it was made from."""
    wanted, backlog = set(captures), staleness.backlog(lake, user_programs(), columns=staleness.STALENESS_COLUMNS)
    return [capture for capture in backlog.stale if capture in wanted]


def pending_among(lake: Lake, captures: Iterable[str]) -> list[str]:
    """Return those of the captures that have an upload or a decision that no run has seen."""
    pending = staleness.pending(lake)
    return [capture for capture in captures if capture in pending]
