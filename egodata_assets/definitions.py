"""The Dagster code location."""

import warnings

import dagster as dg

from egodata_assets.defs import (
    automation,
    backlog,
    edits,
    feedback,
    graph,
    inbox,
    jobs,
    labels,
    release_jobs,
    retention,
    shards,
    webhook,
)

# Dagster passes this parameter to itself when it resolves a sensor, and warns us about it.
warnings.filterwarnings("ignore", "Parameter `owners`", dg.BetaWarning)

defs = dg.Definitions.merge(
    graph.graph,
    dg.Definitions(
        jobs=[
            inbox.receive_upload,
            inbox.receive_labels,
            inbox.tidy_inbox,
            labels.apply_guideline,
            jobs.amend_captures,
            edits.apply_edits,
            jobs.grant_rights,
            jobs.withdraw_rights,
            *release_jobs.JOBS,
            shards.build_shards,
            backlog.queue_stale_captures,
            retention.enforce_retention,
            feedback.import_feedback,
            feedback.accept_proposal,
        ],
        sensors=[
            automation.inbox_sensor,
            automation.pending_sensor,
            automation.catalog_sensor,
            automation.release_sensor,
            webhook.webhook_sensor,
        ],
        schedules=[automation.nightly, automation.nightly_retention, automation.nightly_reports],
    ),
)
