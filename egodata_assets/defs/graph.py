"""The assets with their jobs, and running one of those jobs in this process."""

from collections.abc import Mapping
from typing import Any

import dagster as dg

from egodata_assets.core.errors import EgodataError
from egodata_assets.defs.captures import capture_assets, captures
from egodata_assets.defs.instance import inherited_tags
from egodata_assets.defs.masking import MaskedError, withheld
from egodata_assets.defs.releases import build_assets, catalog, release_versions, releases
from egodata_assets.defs.reports import report_assets
from egodata_assets.defs.resources import LakeResource

process_capture = dg.define_asset_job(
    "process_capture", [capture_assets], description="Takes one capture from its originals to its episodes."
)
update_catalog = dg.define_asset_job("update_catalog", [catalog], description="Folds what changed into the catalog.")
refresh_reports = dg.define_asset_job(
    "refresh_reports", [catalog, report_assets], description="Brings the catalog and every report up to date."
)
materialize_release = dg.define_asset_job(
    "materialize_release",
    [build_assets],
    description="Splits, exports and proves one version. `build_release` starts it.",
)
materialize_approval = dg.define_asset_job(
    "materialize_approval", [releases], description="Records one version's approval. `approve_release` starts it."
)

graph = dg.Definitions(
    assets=[capture_assets, catalog, report_assets, build_assets, releases],
    jobs=[process_capture, update_catalog, refresh_reports, materialize_release, materialize_approval],
    resources={"lake": LakeResource(), "io_manager": dg.mem_io_manager},
    executor=dg.in_process_executor,
)

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}  # the UI still has every line
_OURS = {".dagster/repository": "__repository__@egodata_assets.definitions"}  # or a job's page lacks these runs


def run_here(
    job: dg.JobDefinition,
    instance: dg.DagsterInstance,
    partition: str | None = None,
    ops: Mapping[str, Any] | None = None,
    tags: Mapping[str, str] | None = None,
) -> dg.ExecuteInProcessResult:
    """Adds the partition if it is new, and raises our own error in place of Dagster's wrapping."""
    if partition:
        partitions = captures if job.name == process_capture.name else release_versions
        instance.add_dynamic_partitions(str(partitions.name), [partition])
    try:
        with withheld(ops or {}) as stored:
            config = {**_QUIET, "ops": {op: {"config": values} for op, values in stored.items()}}
            return job.execute_in_process(
                config, instance=instance, partition_key=partition, tags={**_OURS, **inherited_tags, **(tags or {})}
            )
    except dg.DagsterExecutionInterruptedError:
        raise KeyboardInterrupt from None
    except Exception as error:
        cause: BaseException | None = error
        while cause and not isinstance(cause, EgodataError):
            cause = cause.__cause__
        if cause:
            raise (cause.whole if isinstance(cause, MaskedError) else cause) from None
        raise
