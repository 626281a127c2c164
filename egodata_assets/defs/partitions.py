"""The partitions of captures and releases, and how captures are batched into runs.

Dagster gives a run either one partition or a range of neighbours. Partitions keep the order in which they were added,
so the episodes of a dataset are neighbours.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

import dagster as dg

from egodata_assets.capture import ledger
from egodata_assets.core.errors import UsageError
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.custody import Revision

CAPTURES, RELEASES = "captures", "releases"
captures = dg.DynamicPartitionsDefinition(name=CAPTURES)
release_versions = dg.DynamicPartitionsDefinition(name=RELEASES)

PARTITION_TAG = "dagster/partition"
RANGE_START_TAG, RANGE_END_TAG = "dagster/asset_partition_range_start", "dagster/asset_partition_range_end"
MAX_CAPTURES_PER_RUN = 25
_MIN_BATCH_BYTES = 4 * 2**20  # about five seconds of work, which is not worth sharing out
_BATCHES_PER_WORKER = 8  # so that workers finish at about the same time


def selected_partitions(context: dg.AssetExecutionContext, partitions: str) -> list[str]:
    """Return the run's partitions. A run of checks alone names none, and gets all that there are."""
    if context.has_partition_key or context.has_partition_key_range:
        return list(context.partition_keys)
    if context.selected_asset_keys:
        raise UsageError("Pick a partition, or add one, before launching this job.")
    return list(context.instance.get_dynamic_partitions(partitions))


def captures_in(instance: dg.DagsterInstance, runs: Sequence[dg.DagsterRun]) -> set[str]:
    """Return the captures that these runs were given."""
    ranges = [run for run in runs if RANGE_START_TAG in run.tags]
    keys = instance.get_dynamic_partitions(CAPTURES) if ranges else []
    single = {run.tags[PARTITION_TAG] for run in runs if PARTITION_TAG in run.tags}
    position = {key: index for index, key in enumerate(keys)}
    ends = ((run.tags[RANGE_START_TAG], run.tags.get(RANGE_END_TAG, "")) for run in ranges)
    return single.union(*(keys[position[a] : position[b] + 1] for a, b in ends if a in position and b in position))


def range_of(run: dg.DagsterRun, keys: Sequence[str]) -> Sequence[str]:
    """Return those of all partition `keys` that a run's range covers, or none if an end of it has been deleted."""
    try:
        return keys[keys.index(run.tags[RANGE_START_TAG]) : keys.index(run.tags[RANGE_END_TAG]) + 1]
    except ValueError:
        return []


def tags_for(batch: Sequence[str]) -> dict[str, str]:
    """Return the tags that give a run these neighbouring partitions."""
    return {PARTITION_TAG: batch[0]} if len(batch) == 1 else {RANGE_START_TAG: batch[0], RANGE_END_TAG: batch[-1]}


def plan_batches(
    instance: dg.DagsterInstance, ids: Sequence[str], sizes: Mapping[str, float] | None = None, workers: int = 1
) -> list[list[str]]:
    """Give each capture a partition, and group neighbours into runs.

    With `sizes`, in bytes, large captures get smaller batches, so that `workers` can share them.
    """
    instance.add_dynamic_partitions(CAPTURES, ids := list(dict.fromkeys(ids)))
    if len(ids) < 2:
        return [ids] if ids else []
    position = {key: index for index, key in enumerate(instance.get_dynamic_partitions(CAPTURES))}
    sizes = sizes or {}
    max_bytes = max(_MIN_BATCH_BYTES, sum(sizes.values()) / (workers * _BATCHES_PER_WORKER))
    batches: list[list[str]] = []
    for capture in sorted(ids, key=position.__getitem__):
        last = batches[-1] if batches else []
        is_neighbour = last and position[capture] == position[last[-1]] + 1
        has_room = len(last) < MAX_CAPTURES_PER_RUN and sum(sizes.get(c, 0) for c in (*last, capture)) <= max_bytes
        if is_neighbour and has_room:
            last.append(capture)
        else:
            batches.append([capture])
    return batches


def source_sizes(lake: Lake, ids: Sequence[str]) -> dict[str, float]:
    """Return the bytes of each capture's originals, with a file that several of them share divided among those."""
    originals = dict(zip(ids, lake.map(lambda capture: originals_of(lake, capture), ids), strict=True))
    sharers = Counter(sha256 for files in originals.values() for sha256 in files)
    return {
        capture: sum(size_bytes / sharers[sha256] for sha256, size_bytes in files.items())
        for capture, files in originals.items()
    }


def originals_of(lake: Lake, capture: str) -> dict[str, int]:
    """Return the size of each file of a capture's first upload, by its SHA-256."""
    revision = lake.read(lake.numbered(ledger.revisions(capture), 1), Revision)
    return {file.sha256: file.size_bytes for file in revision.files.values()} if revision else {}
