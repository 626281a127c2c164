"""Captures that may no longer be kept."""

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
class Due:
    capture: str
    why: str
    is_ordered: bool  # its program erases what is past `retention_days`, with nobody asked


def due(lake: Lake, programs: Programs) -> list[Due]:
    """Those whose right to `retain` was withdrawn or has expired, by the decisions as they stand."""
    table = catalog.read(lake, ("id", "program", "erasure_due", "rights_until"))
    pending, found = list(lake.markers("pending")), []
    doubtful = pl.col("erasure_due") | (pl.col("rights_until") <= now()).fill_null(False) | pl.col("id").is_in(pending)
    for capture, name in table.filter(doubtful).select("id", "program").iter_rows():
        manifest = custody.load(lake, capture).manifest
        program = programs.find(manifest.program or name)
        days = program.retention_days if program else None
        held = rights.eligibility(lake, capture, manifest, [Right.RETAIN], days)
        if Right.RETAIN in held.lapsed:
            is_past = days is not None and rights.retained_until(lake, capture, days) <= now()
            is_ordered = is_past and bool(program and program.erase_after_retention)
            found.append(Due(capture, held.blockers[0].partition(". ")[0], is_ordered))
    return found
