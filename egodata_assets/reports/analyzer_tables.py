"""An analyzer's rows over all captures, as one table for SQL."""

import json
from collections.abc import Callable, Iterator
from itertools import chain

import polars as pl
import pyarrow as pa

from egodata_assets.analyzers.base import FRAME, Analysis, Analyzer
from egodata_assets.capture import ledger
from egodata_assets.capture.analysis.results import record_name
from egodata_assets.core.records.state import CaptureState
from egodata_assets.reports.funnel import Funnel


def analyzer_table(analyzer: type[Analyzer]) -> Callable[[Funnel], pl.DataFrame]:
    """Return the function that makes an analyzer's table. Its docstring describes the table to users."""

    def make(funnel: Funnel) -> pl.DataFrame:
        """A row for each that the analyzer gave, with its capture, its camera and that camera's frame number."""
        columns = [("capture", pa.string()), ("camera", pa.string()), (FRAME, pa.int64()), *analyzer.columns.items()]
        empty = pl.DataFrame(pa.schema(columns).empty_table())
        # A stale capture may still have the columns of another version.
        return pl.concat([empty, *_parts(funnel, analyzer)], how="diagonal_relaxed").select(empty.columns)

    return make


def _parts(funnel: Funnel, analyzer: type[Analyzer]) -> Iterator[pl.DataFrame]:
    lake, prefix = funnel.lake, record_name(analyzer.name, "")
    uses_it = pl.col("uses").str.contains(json.dumps(f"analyzer:{analyzer.name}"), literal=True)

    def rows_of(row: tuple[str, int]) -> list[pl.DataFrame]:
        state = lake.require(lake.numbered(ledger.states(row[0]), row[1]), CaptureState)
        return [
            pl.read_parquet(lake.payload(lake.pinned(location, Analysis), analyzer.table), glob=False).with_columns(
                capture=pl.lit(state.id), camera=pl.lit(name.removeprefix(prefix))
            )
            for name, location in state.records.items()
            if name.startswith(prefix)
        ]

    captures = funnel.backlog.table.select("id", "state", "uses").filter(uses_it).drop("uses").rows()
    return chain(*map(rows_of, captures[:1]), *lake.map(rows_of, captures[1:]))  # the first makes the work folder
