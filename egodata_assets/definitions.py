"""The Dagster code location."""

import warnings

import dagster as dg

from egodata_assets.defs import automation, jobs
from egodata_assets.defs.captures import capture_assets
from egodata_assets.defs.releases import build_assets, catalog, releases
from egodata_assets.defs.resources import LakeResource

# Dagster passes this parameter to itself when it resolves a sensor, and warns us about it.
warnings.filterwarnings("ignore", "Parameter `owners`", dg.BetaWarning)

defs = dg.Definitions(
    assets=[capture_assets, catalog, build_assets, releases],
    jobs=[
        jobs.receive_upload,
        jobs.process_capture,
        jobs.amend_captures,
        jobs.update_catalog,
        jobs.build_release,
        jobs.approve_release,
    ],
    sensors=[automation.inbox_sensor, automation.pending_sensor, automation.catalog_sensor],
    schedules=[automation.nightly],
    resources={"lake": LakeResource(), "io_manager": dg.mem_io_manager},
    executor=dg.in_process_executor,
)
