"""The two jobs that every ingest runs, and running a job in this process.

They stand apart from the whole graph, so that an ingest imports nothing for releases, reports or sensors.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg

from egodata_assets.core.errors import EgodataError
from egodata_assets.defs.captures import capture_assets
from egodata_assets.defs.catalog import catalog
from egodata_assets.defs.masking import MaskedError
from egodata_assets.defs.partitions import CAPTURES, PARTITION_TAG, RELEASES, batch_config
from egodata_assets.defs.resources import LakeResource

process_capture = dg.define_asset_job(
    "process_capture", [capture_assets], description="Takes captures from their originals to their episodes."
)
update_catalog = dg.define_asset_job("update_catalog", [catalog], description="Folds what changed into the catalog.")

ingest_defs = dg.Definitions(
    assets=[capture_assets, catalog],
    jobs=[process_capture, update_catalog],
    resources={"lake": LakeResource(), "io_manager": dg.mem_io_manager},
    executor=dg.in_process_executor,
)

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}  # the UI still has every line


def run_here(
    job: dg.JobDefinition,
    instance: dg.DagsterInstance,
    partitions: Sequence[str] = (),
    ops: Mapping[str, Any] | None = None,
    tags: Mapping[str, str] | None = None,
) -> dg.ExecuteInProcessResult:
    """Run a job on one partition or on several captures, adding those that are new. Raise our own error."""
    if partitions:
        instance.add_dynamic_partitions(CAPTURES if job.name == process_capture.name else RELEASES, list(partitions))
    configs = {op: {"config": values} for op, values in (ops or {}).items()}
    config = {**_QUIET, "ops": configs | (batch_config(partitions) if len(partitions) > 1 else {})}
    partition = {PARTITION_TAG: partitions[0]} if len(partitions) == 1 else {}
    try:
        return job.execute_in_process(config, instance=instance, tags={**partition, **(tags or {})})
    except dg.DagsterExecutionInterruptedError:
        raise KeyboardInterrupt from None
    except Exception as error:
        is_retried = isinstance(error.__context__, dg.RetryRequested)  # Dagster then gives up without a cause
        cause: BaseException | None = error.__context__ if is_retried else error
        while cause and not isinstance(cause, EgodataError):
            cause = cause.__cause__
        if cause:
            raise (cause.whole if isinstance(cause, MaskedError) else cause) from None
        raise
