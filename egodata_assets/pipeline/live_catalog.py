"""Keeps the catalog in memory for a process that lasts, and reads only what has changed."""

import time
from threading import Lock

import polars as pl

from egodata_assets import catalog
from egodata_assets.core.lake import Lake
from egodata_assets.pipeline import staleness
from egodata_assets.pipeline.run import user_programs
from egodata_assets.pipeline.staleness import Backlog

_RECHECKED_AFTER_S = 2.0  # programs, guidelines and models change without a marker


class LiveCatalog:
    """The catalog and its stale captures. `table` stays the same object for as long as no row changes."""

    def __init__(self, lake: Lake) -> None:
        self._lake, self._lock = lake, Lock()
        self._backlog: Backlog | None = None
        self._snapshots: list[object] = []
        self._changed: dict[str, list[str]] = {}
        self._pending: dict[str, list[str]] = {}
        self._looked_s = self._checked_s = 0.0

    def current(self) -> Backlog:
        """Return the backlog, with every decision that was recorded before this call."""
        asked_s = time.monotonic()
        with self._lock:
            if not self._backlog or self._looked_s < asked_s:  # those who wait together share one look at the lake
                began_s = time.monotonic()
                self._backlog, self._looked_s = self._refreshed(), began_s
            return self._backlog

    def _refreshed(self) -> Backlog:
        # In the order in which a run removes them, so that no change falls between two listings.
        pending, changed = self._lake.markers("pending"), self._lake.markers("changed")
        snapshots: list[object] = [*catalog.snapshot_entries(self._lake)]  # erasure rewrites one under its number
        last, is_recent = self._backlog, time.monotonic() - self._checked_s < _RECHECKED_AFTER_S
        table: pl.DataFrame
        if not last or snapshots != self._snapshots or not self._changed.keys() <= changed.keys():
            table = catalog.read(self._lake)
        elif new := [capture for capture, markers in changed.items() if markers != self._changed.get(capture)]:
            table = catalog.with_rows_of(self._lake, last.table, new)
        elif pending == self._pending and is_recent:
            return last
        else:
            table = last.table
        waiting = staleness.existing(self._lake, pending, table)
        backlog = staleness.backlog_in(self._lake, user_programs(), table, waiting)
        self._snapshots, self._changed, self._pending, self._checked_s = snapshots, changed, pending, time.monotonic()
        return backlog
