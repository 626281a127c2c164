"""The partitions of captures and releases, and how captures are batched into runs.

Dagster gives a run one partition or a range of neighbours, and it reads every partition's key many times to resolve a
range. So a batch names its captures in the run's config instead. Only Dagster's own backfills use ranges.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import batched
from typing import Any

import dagster as dg
import sqlalchemy as sql
from dagster._core.storage.event_log.schema import DynamicPartitionsTable

from egodata_assets.capture import ledger
from egodata_assets.core.errors import StorageError, UsageError
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.custody import Revision

CAPTURES, RELEASES = "captures", "releases"
captures = dg.DynamicPartitionsDefinition(name=CAPTURES)
release_versions = dg.DynamicPartitionsDefinition(name=RELEASES)

PARTITION_TAG = "dagster/partition"
RANGE_START_TAG, RANGE_END_TAG = "dagster/asset_partition_range_start", "dagster/asset_partition_range_end"
CAPTURE_OP = "capture"
MAX_CAPTURES_PER_RUN = 25
_MIN_BATCH_BYTES = 4 * 2**20  # about five seconds of work, which is not worth sharing out
_KEYS_PER_STATEMENT = 10_000  # SQLite refuses many more
_BATCHES_PER_WORKER = 8  # so that workers finish at about the same time


def selected_partitions(context: dg.AssetExecutionContext, partitions: str) -> list[str]:
    """Return the run's partitions. A run of checks alone names none, and gets all that there are."""
    if context.has_partition_key:
        return [context.partition_key]  # `partition_keys` would read every key
    if context.has_partition_key_range:
        return list(context.partition_keys)
    if context.selected_asset_keys:
        raise UsageError("Pick a partition, or add one, before launching this job.")
    return list(context.instance.get_dynamic_partitions(partitions))


def add_captures(instance: dg.DagsterInstance, ids: Iterable[str]) -> None:
    """Give each capture a partition, in this order, unless it has one."""
    for some in batched(dict.fromkeys(ids), _KEYS_PER_STATEMENT):
        instance.add_dynamic_partitions(CAPTURES, some)


def batch_config(batch: Sequence[str]) -> dict[str, Any]:
    """Return the `ops` of the config that gives a run of `process_capture` these captures, in this order."""
    return {CAPTURE_OP: {"config": {"captures": list(batch)}}}


def batch_of(run: dg.DagsterRun | dg.RunRequest) -> list[str]:
    """Return the captures that a run's config names."""
    config: Any = run.run_config
    return list(config.get("ops", {}).get(CAPTURE_OP, {}).get("config", {}).get("captures", ()))


def captures_in(instance: dg.DagsterInstance, runs: Sequence[dg.DagsterRun]) -> set[str]:
    """Return the captures that these runs were given."""
    named = {run.tags[PARTITION_TAG] for run in runs if PARTITION_TAG in run.tags}.union(*map(batch_of, runs))
    ends = [(run.tags[RANGE_START_TAG], run.tags.get(RANGE_END_TAG, "")) for run in runs if RANGE_START_TAG in run.tags]
    return named.union(*(_partitions_between(instance, first, last) for first, last in ends))


def _partitions_between(instance: dg.DagsterInstance, first: str, last: str) -> list[str]:
    """Dagster's own way to resolve a range reads every key, which takes seconds at a million."""
    row = DynamicPartitionsTable.c
    is_capture = row.partitions_def_name == CAPTURES
    start, end = (sql.select(row.id).where(is_capture, row.partition == key).scalar_subquery() for key in (first, last))
    storage: Any = instance.event_log_storage
    with getattr(getattr(storage, "_storage", None), "event_log_storage", storage).index_connection() as connection:
        return list(connection.scalars(sql.select(row.partition).where(is_capture, row.id.between(start, end))))


def range_of(run: dg.DagsterRun, keys: Sequence[str]) -> Sequence[str]:
    """Return those of all partition `keys` that a run's range covers, or none if an end of it has been deleted."""
    try:
        return keys[keys.index(run.tags[RANGE_START_TAG]) : keys.index(run.tags[RANGE_END_TAG]) + 1]
    except ValueError:
        return []


def plan_batches[T](
    items: Sequence[T], size_of: Callable[[T], float], workers: int, min_bytes: float = _MIN_BATCH_BYTES
) -> list[list[T]]:
    """Group captures or uploads into runs, in their order.

    Large ones get smaller batches, so that `workers` can share them. No batch is cut for its size below `min_bytes`.
    """
    max_bytes = max(min_bytes, sum(map(size_of, items)) / (workers * _BATCHES_PER_WORKER))
    batches: list[list[T]] = []
    for item in items:
        last = batches[-1] if batches else []
        if 0 < len(last) < MAX_CAPTURES_PER_RUN and sum(map(size_of, (*last, item))) <= max_bytes:
            last.append(item)
        else:
            batches.append([item])
    return batches


def source_sizes(lake: Lake, ids: Sequence[str]) -> dict[str, float]:
    """Return the bytes of the originals of each capture that exists."""

    def originals(capture: str) -> dict[str, int] | None:
        try:
            return originals_of(lake, capture) or ({} if ledger.exists(lake, capture) else None)
        except StorageError:  # its own run says so, and it must not stop the others
            return {}

    found = {capture: files for capture, files in zip(ids, lake.map(originals, ids), strict=True) if files is not None}
    return dict(zip(found, shared_sizes(found.values()), strict=True))


def shared_sizes(groups: Iterable[Mapping[str, int]]) -> list[float]:
    """Return the bytes of each group of files, with a file that several groups share divided among those."""
    groups = list(groups)
    sharers = Counter(name for files in groups for name in files)
    return [sum(size_bytes / sharers[name] for name, size_bytes in files.items()) for files in groups]


def originals_of(lake: Lake, capture: str) -> dict[str, int]:
    """Return the size of each file of a capture's first upload, by its SHA-256."""
    revision = lake.read(lake.numbered(ledger.revisions(capture), 1), Revision)
    return {file.sha256: file.size_bytes for file in revision.files.values()} if revision else {}
