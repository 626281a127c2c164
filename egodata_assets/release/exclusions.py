"""Collects what a plan leaves out, with the reasons."""

from collections.abc import Sequence

import polars as pl

from egodata_assets.core.records.release import Excluded
from egodata_assets.core.records.row_tables import table_of_records, with_defaults
from egodata_assets.core.records.rows import Rows


class Exclusions:
    """The captures and episodes that were left out so far."""

    def __init__(self) -> None:
        self._tables = [table_of_records(Excluded, ())]

    def add(self, captures: pl.DataFrame, code: str | pl.Expr, reason: str | pl.Expr, **columns: str) -> None:
        """Leave out the captures with these `id`. `columns` names the column for any other field of `Excluded`."""
        if len(captures):
            code, reason = (pl.lit(value) if isinstance(value, str) else value for value in (code, reason))
            self._tables.append(
                with_defaults(Excluded, captures.select(capture="id", code=code, reason=reason, **columns))
            )

    def add_episodes(self, episodes: pl.DataFrame, code: str | pl.Expr, reason: pl.Expr) -> None:
        """Leave out each `episode` of a `capture`, with its id before the reason."""
        named = pl.format("episode {}: {}", "episode", reason)
        self.add(episodes.with_columns(id="capture"), code, named, episode="episode")

    def add_records(self, records: Sequence[Excluded]) -> None:
        """Leave out what these records name."""
        self._tables.append(table_of_records(Excluded, records))

    @property
    def rows(self) -> Rows[Excluded]:
        """Return them all, by capture, and for each in the order in which they were added."""
        return Rows.in_table(Excluded, pl.concat(self._tables).sort("capture", maintain_order=True))
