"""Judges a few captures after an edit without starting Dagster, which costs several times as much as the work.

Each is marked `unreported`, and Dagster's sensor shows it later.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from egodata_assets import catalog
from egodata_assets.capture import ledger
from egodata_assets.core import progress
from egodata_assets.core.errors import CannotStoreError, counted
from egodata_assets.core.lake import open_lake
from egodata_assets.core.machine import writing_to
from egodata_assets.defs.commands import command_at_work
from egodata_assets.operations.processing import Reporter, Runner, originals_and_derivatives
from egodata_assets.pipeline.run import CaptureRun, user_programs
from egodata_assets.release import withdrawals
from egodata_assets.release.versions import ReleaseName

if TYPE_CHECKING:
    from egodata_assets.operations.releases import BuildOptions

MOST_WITHOUT_DAGSTER = 10  # more may be worth its workers
_MOST_CHANGES_BESIDE_A_SNAPSHOT = 25  # every reader of the catalog opens these captures' states


class Editor:
    """A runner that starts Dagster only for many captures, for new ones, or for work on a release."""

    def __init__(self, out: Reporter, cleanup: ExitStack) -> None:
        self._out, self._cleanup = out, cleanup
        self.failed: list[str] = []

    def process(self, ids: Sequence[str], *, updates_catalog: bool = True) -> None:
        """Bring captures up to date. One that fails is reported, and stops no other."""
        if not ids:
            return
        if len(ids) > MOST_WITHOUT_DAGSTER or _has_new(ids):
            self._launcher.process(ids, updates_catalog=updates_catalog)
            return
        with open_lake() as lake:
            originals, derived = originals_and_derivatives(lake, ids)
        with progress.task(f"Judging {counted(len(ids), 'capture')}", len(ids)) as advance:
            for capture in (*originals, *derived):
                self._judge(capture)
                advance(1)
        with open_lake() as lake:
            copies = withdrawals.propagate_restrictions(lake, may_defer=True) if updates_catalog else []
            self.process(copies, updates_catalog=False)
            if len(lake.markers("changed")) > _MOST_CHANGES_BESIDE_A_SNAPSHOT:
                catalog.update(lake)

    def process_edited(self, ids: Sequence[str]) -> None:
        """Bring captures up to date after a bulk edit."""
        (self._launcher.process_edited if len(ids) > MOST_WITHOUT_DAGSTER else self.process)(ids)

    def update_catalog(self) -> None:
        """Fold what has changed into the catalog."""
        self._launcher.update_catalog()

    def build(self, name: ReleaseName, options: "BuildOptions") -> None:
        """Export and prove a version."""
        self._launcher.build(name, options)

    def show_approval(self, name: ReleaseName) -> None:
        """Show in Dagster that a version is approved."""
        self._launcher.show_approval(name)

    @cached_property
    def _launcher(self) -> Runner:
        from egodata_assets.cli.launcher import launcher

        launch = self._cleanup.enter_context(launcher(self._out))
        launch.failed = self.failed
        return launch

    def _judge(self, capture: str) -> None:
        try:
            with writing_to(), open_lake() as lake:
                run = CaptureRun(lake, user_programs(), capture)
                lake.mark("unreported", capture)  # first, so that a kill cannot hide a new verdict from Dagster
                _ = run.state
        except Exception as error:
            if isinstance(error, CannotStoreError) or os.environ.get("EGODATA_DEBUG"):
                raise
            self._out.error(error, about=f"{capture}: ")
            self.failed.append(capture)


def _has_new(ids: Sequence[str]) -> bool:
    """A capture with no verdict has yet to be decoded, which is worth a run and its workers."""
    with open_lake() as lake:
        return not all(lake.map(lake.last_number, map(ledger.states, ids)))


@contextmanager
def editor(out: Reporter) -> Iterator[Editor]:
    """Open a runner for edits. The sensors leave pending captures to it until it ends."""
    with ExitStack() as cleanup:
        cleanup.enter_context(command_at_work())
        yield Editor(out, cleanup)
