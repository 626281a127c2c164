"""An analyzer's rows over all captures, as one table for SQL."""

import json
from collections.abc import Callable, Iterator

import polars as pl
import pyarrow as pa

from egodata_assets.analyzers.base import FRAME, Analysis, Analyzer
from egodata_assets.capture import ledger
from egodata_assets.capture.analysis.results import record_name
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
    for capture in funnel.backlog.table.filter(uses_it)["id"]:
        state = ledger.current_state(lake, capture)[1]
        for name, location in state.records.items() if state else ():
            if name.startswith(prefix):
                rows = pl.read_parquet(lake.payload(lake.pinned(location, Analysis), analyzer.table), glob=False)
                yield rows.with_columns(capture=pl.lit(capture), camera=pl.lit(name.removeprefix(prefix)))
