"""A table that is updated in parts and compacted, so that a change to a large one writes little.

Each update has the next number. A *snapshot* has every row. A *part* has the rows that changed since a snapshot, so a
reader needs two files at most. Once the part has grown, the next update is a snapshot again.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from egodata_assets.core.lake.lake import Lake
from egodata_assets.core.lake.store import Entry
from egodata_assets.core.lake.tables import read_table, write_table

MOST_REWRITTEN_BYTES = 2**20  # a smaller table is always written whole
_COMPACTED_AT = 1 / 32  # of the snapshot's size
_GONE = "is_gone"
_MOST_SPLICED = 100


@dataclass(frozen=True)
class Revision:
    """The files that make up a table at one number. There are none if it was never written, or they are lost."""

    number: int
    snapshot: Entry | None = None
    part: Entry | None = None

    @property
    def entries(self) -> list[Entry]:
        """Return the files. They differ whenever the rows do, also after an erasure, which keeps the number."""
        return [entry for entry in (self.snapshot, self.part) if entry]

    @property
    def takes_a_part(self) -> bool:
        """Return whether the next update is a part. All who race to write it must agree, so it rests on the listing."""
        if not self.snapshot or self.snapshot.size_bytes <= MOST_REWRITTEN_BYTES:
            return False
        return not self.part or self.part.size_bytes < _COMPACTED_AT * self.snapshot.size_bytes


@dataclass(frozen=True)
class PartedTable:
    """The place and the schema of a table whose rows are unique and sorted by `key`."""

    folder: str
    schema: pl.Schema
    key: str = "id"
    suffix: str = ".parquet"  # files with another one are of another version, and count only for their number

    def revisions(self, entries: Iterable[Entry]) -> list[Revision]:
        """Return the revisions in a listing of the folder, oldest first."""
        pattern = re.compile(rf"{self.folder}/(?:(\d{{6,}})|parts/(\d{{6,}})-on-(\d{{6,}}))((?:\.v\d+)?\.parquet)")
        matches = [(match, entry) for entry in entries if (match := pattern.fullmatch(entry.key))]
        snapshots = {int(match[1]): entry for match, entry in matches if match[1] and match[4] == self.suffix}
        revisions = (
            Revision(int(match[2]), snapshots.get(int(match[3])), entry)
            if match[2]
            else Revision(int(match[1]), snapshots.get(int(match[1])))
            for match, entry in matches
        )
        return sorted(revisions, key=lambda revision: revision.number)

    def revision(self, lake: Lake, number: int | None = None) -> Revision:
        """Return the revision with a number, or else the latest."""
        revisions = [r for r in self.revisions(lake.store.list(self.folder)) if number in (None, r.number)]
        return revisions[-1] if revisions else Revision(number or 0)

    def read(self, lake: Lake, revision: Revision, columns: Sequence[str]) -> pl.DataFrame | None:
        """Return some columns, with the key among them. It is None if a file is lost, damaged or of another schema."""
        table = read_table(lake, revision.snapshot, self.schema, columns) if revision.snapshot else None
        if table is None or not revision.part:
            return table
        if (part := self._read_part(lake, revision, columns)) is None:
            return None
        return self.replaced(table, part.filter(~pl.col(_GONE)).drop(_GONE), part[self.key])

    def write(self, lake: Lake, last: Revision, table: pl.DataFrame) -> bool:
        """Store every row as the revision after `last`. Return False if another process has written that one."""
        return write_table(lake, lake.numbered(self.folder, last.number + 1, self.suffix), table)

    def update(self, lake: Lake, last: Revision, rows: pl.DataFrame, gone: Collection[str] = ()) -> bool | None:
        """Add, replace and remove rows, as the revision after `last`.

        Return False if another process has written that one, and None if `last` cannot be read.
        """
        changed = pl.concat([rows[self.key], pl.Series(list(gone), dtype=pl.String)])
        if not last.takes_a_part:
            table = self.read(lake, last, self.schema.names())
            return None if table is None else self.write(lake, last, self.replaced(table, rows, changed))
        removals = pl.DataFrame({self.key: list(gone), _GONE: True}, {self.key: pl.String, _GONE: pl.Boolean})
        part = pl.concat([rows.with_columns(pl.lit(False).alias(_GONE)), removals], how="diagonal")
        earlier = self._read_part(lake, last, self.schema.names()) if last.part else part.clear()
        if earlier is None or not last.snapshot:
            return None
        key = f"{self.folder}/parts/{last.number + 1:06d}-on-{last.snapshot.key.rpartition('/')[2]}"
        return write_table(lake, key, self.replaced(earlier, part, changed))

    def delete_superseded(self, lake: Lake) -> None:
        """Delete the files that the latest revision does not need. A reader who loses one must list them again."""
        entries = [entry for entry in lake.store.list(self.folder) if self.revisions([entry])]
        needed = [entry for revision in self.revisions(entries)[-1:] for entry in revision.entries]
        lake.map(lake.store.delete, [entry.key for entry in entries if entry not in needed])

    def replaced(self, table: pl.DataFrame, rows: pl.DataFrame, changed: pl.Series) -> pl.DataFrame:
        """Return a table with `rows` in place of those whose keys have `changed`."""
        keys = table[self.key]
        if len(changed) > _MOST_SPLICED:  # one gather, since each copy of a large table's nested columns is slow
            both = pl.concat([table, rows], rechunk=False)
            is_kept = pl.concat([~keys.is_in(changed.implode()), pl.repeat(True, len(rows), eager=True)])
            return both[both.select(self.key).with_row_index().filter(is_kept).sort(self.key)["index"]]
        changed, pieces, done = changed.unique().sort(), [], 0
        firsts, ends = (keys.search_sorted(changed, side) for side in ("left", "right"))
        for key, first, end in zip(changed, firsts, ends, strict=True):
            pieces += [table.slice(done, first - done), rows.filter(pl.col(self.key) == key)]
            done = end
        return pl.concat([*pieces, table.slice(done)], rechunk=False)

    def _read_part(self, lake: Lake, revision: Revision, columns: Sequence[str]) -> pl.DataFrame | None:
        assert revision.part
        return read_table(lake, revision.part, pl.Schema({**self.schema, _GONE: pl.Boolean()}), [*columns, _GONE])
