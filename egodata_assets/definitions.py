"""The Dagster code location."""

import warnings

import dagster as dg

from egodata_assets.defs import automation, feedback, graph, jobs, labels, retention, webhook

# Dagster passes this parameter to itself when it resolves a sensor, and warns us about it.
warnings.filterwarnings("ignore", "Parameter `owners`", dg.BetaWarning)

defs = dg.Definitions.merge(
    graph.graph,
    dg.Definitions(
        jobs=[
            jobs.receive_upload,
            labels.receive_labels,
            labels.apply_guideline,
            jobs.amend_captures,
            jobs.build_release,
            jobs.approve_release,
            jobs.reject_release,
            jobs.point_latest,
            jobs.publish_release,
            retention.enforce_retention,
            feedback.import_feedback,
            feedback.accept_proposal,
        ],
        sensors=[automation.inbox_sensor, automation.pending_sensor, automation.catalog_sensor, webhook.webhook_sensor],
        schedules=[automation.nightly, automation.nightly_retention, automation.nightly_reports],
    ),
)
