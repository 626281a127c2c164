"""Finds the captures that may no longer be kept."""

from dataclasses import dataclass

import polars as pl

from egodata_assets import catalog
from egodata_assets.capture import rights
from egodata_assets.capture.ingest import custody
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.base import now
from egodata_assets.core.records.rights import Right


@dataclass(frozen=True)
class DueErasure:
    """A capture whose right to be retained has lapsed."""

    capture: str
    why: str
    is_ordered: bool  # it is past `retention_days`, and its program has `erase_after_retention`


def due_for_erasure(lake: Lake, programs: Programs) -> list[DueErasure]:
    """Return the captures whose right to `retain` is withdrawn or expired, by the current decisions."""
    table = catalog.read(lake, ("id", "program", "erasure_due", "rights_until"))
    pending = list(lake.markers("pending"))
    is_candidate = (
        pl.col("erasure_due") | (pl.col("rights_until") <= now()).fill_null(False) | pl.col("id").is_in(pending)
    )

    def due(row: tuple[str, ...]) -> DueErasure | None:
        capture, name = row
        manifest = custody.load(lake, capture).manifest
        program = programs.find(manifest.program or name)
        days = program.retention_days if program else None
        eligibility = rights.eligibility(lake, capture, manifest, [Right.RETAIN], days)
        if Right.RETAIN not in eligibility.lapsed:
            return None
        is_past = days is not None and rights.retained_until(lake, capture, days) <= now()
        is_ordered = is_past and bool(program and program.erase_after_retention)
        return DueErasure(capture, eligibility.blockers[0].partition(". ")[0], is_ordered)

    return list(filter(None, lake.map(due, table.filter(is_candidate).select("id", "program").iter_rows())))
