"""The assets with their jobs."""

import dagster as dg

from egodata_assets.defs.catalog import catalog
from egodata_assets.defs.inbox import inbox_asset, uploads_complete
from egodata_assets.defs.ingest_jobs import ingest_defs
from egodata_assets.defs.releases import build_assets, latest, releases
from egodata_assets.defs.reports import report_assets
from egodata_assets.defs.scores import scores

refresh_reports = dg.define_asset_job(
    "refresh_reports",
    [catalog, scores, report_assets],
    description="Brings the catalog, the scores and every report up to date.",
)
materialize_release = dg.define_asset_job(
    "materialize_release", [build_assets], description="Splits, exports and proves one version, as a command does."
)
materialize_approval = dg.define_asset_job(
    "materialize_approval",
    [releases],
    description="Shows what was decided on one version. It fails for one that is rejected or recalled.",
)

graph = dg.Definitions.merge(
    ingest_defs,
    dg.Definitions(
        assets=[inbox_asset, scores, report_assets, build_assets, releases, latest],
        asset_checks=[uploads_complete],
        jobs=[refresh_reports, materialize_release, materialize_approval],
    ),
)
