"""Keeps the facts beside the catalog, and works a row out again whenever what it rests on has changed."""

import hashlib
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import polars as pl

import egodata_assets
from egodata_assets import catalog
from egodata_assets.capture import ledger
from egodata_assets.core import progress
from egodata_assets.core.errors import EgodataError, StorageError, counted
from egodata_assets.core.lake import Lake
from egodata_assets.core.lake.parts import PartedTable
from egodata_assets.core.records.base import now
from egodata_assets.core.records.row_tables import positions_in, table_of
from egodata_assets.release.facts.logs import DecisionLogs, RecordingLake
from egodata_assets.release.facts.rows import row_of_capture
from egodata_assets.release.facts.schema import BASIS, SCHEMA
from egodata_assets.release.pseudonyms import Pseudonyms

STORED = PartedTable(f"{catalog.SNAPSHOTS}/facts", SCHEMA)
FEWEST_STORED = 8  # fewer rows cost less to work out again than to store
FEWEST_REFRESHED = 200  # fewer are left to the next plan, which they delay by under a second
_ROWS_PER_BATCH, _BATCHES_PER_UPDATE = 1000, 20
# A change to any of these outdates every row, so that a better way to hide names or to judge rights applies at once.
_CODE = (
    "release/facts/*.py release/free_text.py release/identifying_names.py release/labels.py release/pinning.py "
    "release/pseudonyms.py core/contacts.py core/decisions.py core/mentions.py core/records/answers.py "
    "core/records/manifest.py core/records/privacy.py core/records/release.py core/records/rights.py "
    "capture/attribution.py capture/rights.py capture/ties.py capture/ingest/consent.py capture/ingest/datasets.py "
    "curation/demonstrations.py curation/odd_units.py"
)


class Facts:
    """The current rows of some captures, whose columns are read as they are needed."""

    def __init__(self, lake: Lake, states: pl.DataFrame, wanted: pl.DataFrame, *, is_strict: bool = True) -> None:
        """`states` is the catalog's `id` and `state`. `wanted` has the `id` and the key of the `state` to plan from.

        Unless `is_strict`, a capture with a damaged record is passed over.
        """
        self._lake, self._logs, self._is_strict = lake, DecisionLogs(lake, states), is_strict
        self._pseudonyms = Pseudonyms.of(lake)
        self._method = _method_of(self._pseudonyms)
        self._revision, stored = STORED.revision(lake), None
        if (basis := STORED.read(lake, self._revision, list(BASIS))) is not None:
            stored = basis.join(wanted, ("id", "state"), "semi").filter(
                pl.col("method") == self._method, pl.col("until").is_null() | (pl.col("until") > now())
            )
            counts = self._logs.counted(stored)
            stored = stored.filter(
                (counts["decisions"] == stored["decisions"]) & (counts["logged"] == stored["logged"])
            )
        self._is_readable = basis is not None
        self._own_states = state_keys(states)["state"]
        self._fresh = self._work_out(wanted if stored is None else wanted.join(stored, "id", "anti"))

    def columns(self, ids: pl.Series, *names: str) -> pl.DataFrame:
        """Return the `id` and these columns, with a row for each of these captures in their order."""
        columns = list(dict.fromkeys(("id", *names)))
        table = self._fresh.select(columns)
        positions = positions_in(table["id"], ids)
        if positions.has_nulls():
            stored = STORED.read(self._lake, self._revision, columns)
            if stored is not None:
                positions = positions.fill_null(positions_in(stored["id"], ids) + len(table))
                table = pl.concat([table, stored], rechunk=False)
        if positions.has_nulls():
            raise EgodataError(
                f"{self._lake.store.url(STORED.folder)} is damaged, or an erasure has just changed it. Build again. "
                "If this comes back, run `egodata fsck --repair`."
            )
        return table[positions]

    def _work_out(self, outdated: pl.DataFrame) -> pl.DataFrame:
        """Make these captures' rows. Many are stored as they are made, and the others are returned."""
        unstored, waiting = [SCHEMA.to_frame()], list[pl.DataFrame]()
        erasures = ledger.finished_erasures(self._lake) if len(outdated) >= FEWEST_STORED else None
        with progress.task(f"Reading {counted(len(outdated), 'capture')}", len(outdated)) as advance:
            for first in range(0, len(outdated), _ROWS_PER_BATCH):
                rows = self._rows(batch := outdated.slice(first, _ROWS_PER_BATCH))
                advance(len(batch))
                # A verdict under a program that draws on the capture is not its own.
                lasts = pl.col("state").is_in(self._own_states.implode()) & (pl.col("until") > now()).fill_null(True)
                unstored.append(rows.filter(~lasts))
                waiting.append(rows.filter(lasts))
                if len(waiting) == _BATCHES_PER_UPDATE or first + _ROWS_PER_BATCH >= len(outdated):
                    rows, waiting = pl.concat(waiting).sort("id"), []
                    unstored += [] if len(rows) >= FEWEST_STORED and self._store(rows, erasures) else [rows]
        return pl.concat(unstored)

    def _rows(self, outdated: pl.DataFrame) -> pl.DataFrame:
        def row(capture_and_key: Sequence[str]) -> dict[str, object] | None:
            capture, key = capture_and_key
            lake = RecordingLake(self._lake, self._logs, capture)
            with suppress(*() if self._is_strict else (EgodataError,)):
                return row_of_capture(lake, key, self._pseudonyms) | {"method": self._method, "logs": lake.consulted}
            return None

        table = table_of([*filter(None, self._lake.map(row, outdated["id", "state"].iter_rows()))], SCHEMA)
        return table.with_columns(self._logs.counted(table))

    def _store(self, rows: pl.DataFrame, erasures: int | None) -> bool:
        """Add rows to the stored table. Return False if another process got there first, or this one may only read.

        Nor are rows stored that were made while an erasure ran, since they would bring back what it removed.
        """
        lake, last = self._lake, self._revision
        if erasures is None or erasures != ledger.finished_erasures(lake):
            return False
        with suppress(StorageError, OSError):
            is_written = STORED.update(lake, last, rows) if self._is_readable else STORED.write(lake, last, rows)
            if is_written:
                self._revision, self._is_readable = STORED.revision(lake, last.number + 1), True
                return True
        return False


def state_keys(states: pl.DataFrame) -> pl.DataFrame:
    """Return the catalog's `id` and `state`, with the state's key in place of its number."""
    name = pl.col("state").cast(pl.String).str.zfill(6)
    return states.select("id", state=pl.concat_str(pl.lit(ledger.states("")), "id", pl.lit("/"), name, pl.lit(".json")))


def refresh(lake: Lake) -> None:
    """Store the rows of the captures that were judged since the last time, if they are many enough to slow a plan."""
    states = catalog.read(lake, ("id", "state"))
    if len(states) < FEWEST_REFRESHED:
        return
    wanted, stored = state_keys(states), STORED.read(lake, STORED.revision(lake), ("id", "state", "method"))
    if stored is not None:
        stored = stored.filter(method=_method_of(Pseudonyms.of(lake)))
    if stored is None or len(wanted.join(stored, ("id", "state"), "anti")) >= FEWEST_REFRESHED:
        Facts(lake, states, wanted, is_strict=False)


def forget(lake: Lake, captures: Collection[str]) -> None:
    """Remove these captures' stored rows, so that the next plan works them out again."""
    while STORED.update(lake, STORED.revision(lake), SCHEMA.to_frame(), captures) is False:
        pass  # another process got there first


def _method_of(pseudonyms: Pseudonyms) -> str:
    return pseudonyms.name("facts", _code_digest())


@cache
def _code_digest() -> str:
    root = Path(egodata_assets.__file__).parent
    files = sorted(file for pattern in _CODE.split() for file in root.glob(pattern))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
