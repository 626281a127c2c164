"""How operations have captures processed, and how they report problems that do not stop them."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Protocol

from egodata_assets import catalog
from egodata_assets.core.lake import Lake
from egodata_assets.pipeline import derivatives, staleness
from egodata_assets.pipeline.run import user_programs

if TYPE_CHECKING:
    from egodata_assets.operations.releases import BuildOptions
    from egodata_assets.release.versions import ReleaseName

type Process = Callable[[Sequence[str]], None]  # brings these captures up to date


class Reporter(Protocol):
    """The receiver of what an operation has to say about single inputs while it carries on with the rest."""

    def warn(self, text: str) -> None:
        """Report something that the user should know."""

    def error(self, error: BaseException, about: str = "") -> None:
        """Report an input that could not be used. `about` goes before the error's message."""


class Runner(Protocol):
    """Runs the platform's jobs for a command or a page, so that each shows in Dagster."""

    failed: list[str]  # the captures that could not be processed

    def process(self, ids: Sequence[str], *, updates_catalog: bool = True) -> None:
        """Bring captures up to date. One that fails is reported, and stops no other."""

    def process_edited(self, ids: Sequence[str]) -> None:
        """Bring captures up to date after a bulk edit, in one run."""

    def update_catalog(self) -> None:
        """Fold what has changed into the catalog."""

    def build(self, name: "ReleaseName", options: "BuildOptions") -> None:
        """Export and prove a version."""

    def show_approval(self, name: "ReleaseName") -> None:
        """Show that a version is approved."""


def process_later(captures: Sequence[str]) -> None:
    """Process nothing. A decision marks its captures as pending, so the sensor or the next command takes them."""


def stale_among(lake: Lake, captures: Collection[str]) -> list[str]:
    """Return those of the captures that need a run, each after the captures that it was made from."""
    wanted, backlog = set(captures), staleness.backlog(lake, user_programs(), columns=staleness.STALENESS_COLUMNS)
    return [capture for capture in backlog.stale if capture in wanted]


def originals_and_derivatives(lake: Lake, captures: Sequence[str]) -> tuple[list[str], list[str]]:
    """Set apart the captures that were made from others among them. Each of those comes after its sources."""
    if len(unique := dict.fromkeys(captures)) < 2:
        return list(unique), []
    reached = derivatives.derivatives_of(catalog.read(lake, ("id", "public_id", "sources")), unique)
    originals = unique.keys() - reached
    return [capture for capture in unique if capture in originals], [each for each in reached if each in unique]


def pending_among(lake: Lake, captures: Iterable[str]) -> list[str]:
    """Return those of the captures that have an upload or a decision that no run has seen."""
    pending = staleness.pending(lake)
    return [capture for capture in captures if capture in pending]
