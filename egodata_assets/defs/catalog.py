"""The catalog as an asset, with what arrived and what is held."""

from datetime import timedelta

import dagster as dg
import polars as pl

from egodata_assets import catalog as catalogs
from egodata_assets.core import settings
from egodata_assets.core.errors import some_of
from egodata_assets.core.records.base import now
from egodata_assets.defs.masking import Mask
from egodata_assets.defs.reporting import NIGHTLY, page_link, table
from egodata_assets.defs.resources import LakeResource
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import recall
from egodata_assets.release.facts import table as facts

_ROWS_SHOWN = 200
_COLUMNS = (
    *("id", "program", "disposition", "reason", "eligible", "episodes", "arrived_at", "judged_at", "keys", "files"),
    *("privacy", "privacy_reason", "annotation", "labels_to_review", "disputes"),
)


@dg.asset(deps=["episodes"], group_name="catalog", kinds={"polars", "parquet"}, freshness_policy=NIGHTLY)
def catalog(lake: LakeResource) -> dg.MaterializeResult[None]:
    """Each capture's verdict and eligibility, as Parquet snapshots. It recalls the releases that lost a right."""
    with lake.open_in_run() as opened:
        number = catalogs.update(opened)
        affected = recall.enforce(opened, user_programs())
        facts.refresh(opened)
        rows = catalogs.read(opened, _COLUMNS)
    queue = catalogs.privacy_queue(rows)
    held = rows.drop_nulls("reason").sort("judged_at", descending=True)
    held = held.select("id", "disposition", why_and_what_to_do="reason")
    arrivals = (
        rows.lazy()
        .filter(pl.col("arrived_at") > now() - timedelta(days=1))
        .group_by("program", "disposition")
        .len()
        .sort("program", "len", "disposition", descending=[False, True, False])
        .group_by("program", maintain_order=True)
        .agg(verdicts=pl.format("{} {}", "len", "disposition").str.join(", "))
        .collect()
    )
    metadata = {
        "dagster/row_count": len(rows),
        "arrived_in_the_last_day": table(arrivals.iter_rows(named=True)),
        "held": table(held.head(_ROWS_SHOWN).iter_rows(named=True)),
        "held_with_contact_sheets": page_link("held"),
        **dict(rows["disposition"].value_counts().sort("disposition").iter_rows()),
        "ineligible": len(rows) - int(rows["eligible"].sum()),
        "privacy_queue": table(queue.head(_ROWS_SHOWN).iter_rows(named=True)),
        "releases_that_lost_a_right": table(
            {"release": str(name), "state": release.state, "captures": some_of(lost)}
            for name, (release, lost) in affected.items()
        ),
        "review": dg.MetadataValue.url(settings.review_url()),
        "annotation_approval": table(rows["annotation"].value_counts().sort("annotation").iter_rows(named=True)),
        "labels_to_review": int(rows["labels_to_review"].sum()),
        "open_disagreements": int(rows["disputes"].sum()),
    }
    mask = Mask.of_catalog(rows, [*held["id"][:_ROWS_SHOWN], *queue["id"][:_ROWS_SHOWN]])
    return dg.MaterializeResult(data_version=dg.DataVersion(str(number)), metadata=mask.metadata(metadata))
