"""The assets that have one partition for each capture. They follow from the declarations in `stages`."""

import logging
import traceback
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from itertools import product
from typing import Any

import dagster as dg
from dagster._core.events import AssetMaterializationPlannedData
from pydantic import Field

from egodata_assets.capture import ledger
from egodata_assets.core import progress
from egodata_assets.core.errors import CannotStoreError, EgodataError, StorageError, counted, explain, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.machine import writing_to
from egodata_assets.core.records.state import CaptureState
from egodata_assets.defs.capture_checks import CHECK_SPECS, evaluate, stages_judging
from egodata_assets.defs.capture_metadata import describe
from egodata_assets.defs.event_log import stored_together
from egodata_assets.defs.instance import command_of
from egodata_assets.defs.masking import Mask
from egodata_assets.defs.partitions import (
    CAPTURE_OP,
    CAPTURES,
    MAX_CAPTURES_PER_RUN,
    add_captures,
    captures,
    originals_of,
    selected_partitions,
)
from egodata_assets.defs.reporting import Context, Selection, finish_checks, log_check, log_materialization
from egodata_assets.defs.resources import LakeResource
from egodata_assets.operations.processing import Process, stale_among
from egodata_assets.pipeline.run import CaptureRun, user_programs
from egodata_assets.stages import STAGES
from egodata_assets.stages.base import Stage
from egodata_assets.stages.episodes import episodes


def _input_assets(stage: Stage[Any]) -> list[str]:
    """A stage that is no asset stands for the assets that it depends on."""
    assets = (asset for source in stage.inputs for asset in ([source.asset] if source.asset else _input_assets(source)))
    return list(dict.fromkeys(assets))


SPECS = {
    stage: dg.AssetSpec(
        stage.asset,
        deps=_input_assets(stage),
        description=stage.description,
        kinds={stage.kind},
        group_name="captures",
        partitions_def=captures,
        code_version=stage.code_version[:12],
        skippable=True,  # they are reported as events, and not as the op's outputs
    )
    for stage in STAGES
    if stage.asset and stage.kind
}
_EVERYTHING = Selection(frozenset(stage.name for stage in SPECS), frozenset(CHECK_SPECS))
JUDGING = "Judging"  # the progress of one run
EDITS = Selection(frozenset([episodes.name]), frozenset(CHECK_SPECS), skips_unchanged=True)


class CapturesFailedError(EgodataError):
    """Some captures of a run could not be processed. The others were."""

    def __init__(self, errors: Mapping[str, Exception]) -> None:
        causes = some_of((f"{capture}: {explain(error)}" for capture, error in errors.items()), 5, "\n")
        super().__init__(f"{counted(len(errors), 'capture')} could not be processed.\n{causes}")
        self.errors = errors


class _CapturesNotStoredError(CapturesFailedError, StorageError):
    """The lake did not answer for some of them, so the step is retried."""


class BatchConfig(dg.Config):
    """The captures of a run that has no partition."""

    captures: list[str] = Field(default=[], description="Several captures' ids, in place of a partition.")


@dg.multi_asset(
    name=CAPTURE_OP,
    specs=list(SPECS.values()),
    check_specs=list(CHECK_SPECS.values()),
    can_subset=True,
    backfill_policy=dg.BackfillPolicy.multi_run(MAX_CAPTURES_PER_RUN),
)
def capture_assets(context: dg.AssetExecutionContext, config: BatchConfig, lake: LakeResource) -> Iterator[Any]:
    """Take each of the run's captures through the selected stages."""
    with lake.open_in_run() as opened:
        is_batch = bool(config.captures) and not (context.has_partition_key or context.has_partition_key_range)
        ids, selection = config.captures if is_batch else selected_partitions(context, CAPTURES), Selection.of(context)
        if len(ids) > 1 and episodes.name in selection.assets:
            # If one capture kills this process, `pending_sensor` takes up the rest, and in the end each by itself.
            opened.map(lambda capture: _leave_to_the_sensor(context, opened, capture), ids)
        try:
            results = _process_batch(context, lake, opened, ids, selection)
        except CapturesFailedError as failure:
            _show_as_failed(context, failure.errors if is_batch else ())
            raise
    yield from finish_checks(context, CHECK_SPECS, results)


def _show_as_failed(context: dg.AssetExecutionContext, failed: Iterable[str]) -> None:
    """A partition is red if a run that failed had planned it. A batch plans no other, to save events."""
    step = context.op_execution_context.get_step_execution_context().step.key
    for capture, asset in product(failed, sorted(context.selected_asset_keys)):
        planned = AssetMaterializationPlannedData(asset, partition=capture, partitions_subset=None)
        event = dg.DagsterEvent.build_asset_materialization_planned_event(context.job_name, step, planned)
        context.instance.report_dagster_event(event, context.run.run_id, logging.DEBUG)


def process_in_run(context: Context, resource: LakeResource, lake: Lake, selection: Selection = _EVERYTHING) -> Process:
    """Return a `process` function that works inside another job's op, and so takes no second place in the queue."""

    def process(ids: Sequence[str]) -> None:
        add_captures(context.instance, ids)
        _process_batch(context, resource, lake, ids, selection)

    return process


def _process_batch(
    context: Context, resource: LakeResource, lake: Lake, ids: Sequence[str], selection: Selection
) -> dict[str, dict[str, bool]]:
    """Return whether each check passed, by capture. If some captures fail, raise once the others are done."""
    stale = set(ids if episodes.name in selection.assets else stale_among(lake, ids))
    results, errors = dict[str, dict[str, bool]](), dict[str, Exception]()
    unreported = lake.markers_of("unreported", ids) if selection == _EVERYTHING else {}
    with closing(_with_lakes(resource, lake, ids)) as batch, progress.task(JUDGING, len(ids)) as advance:
        for capture, opened in batch:
            try:
                with writing_to():
                    results[capture] = _process(context, opened, capture, selection, is_stale=capture in stale)
                    for marker in unreported.get(capture, ()):
                        opened.store.delete(marker)
            except CannotStoreError:  # a full disk would fail every other capture too
                raise
            except Exception as error:
                errors[capture] = error
                _log_failure(context, lake, capture, error)
            advance(1)
    if errors:
        is_passing = any(isinstance(error, StorageError) for error in errors.values())
        raise (_CapturesNotStoredError if is_passing else CapturesFailedError)(errors)
    return results


def _with_lakes(resource: LakeResource, lake: Lake, ids: Sequence[str]) -> Generator[tuple[str, Lake]]:
    """A lake on S3 keeps its downloads until it is closed, so there only captures that share files share one."""
    if lake.is_local or len(ids) == 1:
        yield from ((capture, lake) for capture in ids)
        return
    with ExitStack() as stack:
        opened, downloaded = lake, set[str]()
        for capture in ids:
            if downloaded.isdisjoint(originals := originals_of(lake, capture)):
                stack.close()
                opened, downloaded = stack.enter_context(resource.open()), set()
            downloaded.update(originals)
            yield capture, opened


def _process(context: Context, lake: Lake, capture: str, selection: Selection, *, is_stale: bool) -> dict[str, bool]:
    run = CaptureRun(lake, user_programs(), capture)
    verdict = _run_stages(run, selection, is_stale=is_stale)
    outcomes = {name: evaluate(name, run, verdict) for name in CHECK_SPECS if name in selection.checks}
    made = [stage for stage in SPECS if stage.name in selection.assets or stage in run.completed]
    if selection.skips_unchanged and run.capture.records == run.capture.earlier and not run.capture.has_new_code:
        made = [stage for stage in made if stage.name in selection.assets]
    descriptions = {stage: describe(stage, run.capture, verdict) for stage in made}
    # All the work comes before the first report, so that a capture is reported whole or not at all.
    mask = Mask.of_run(run)
    with stored_together(context.instance):
        for stage, (data_version, metadata) in descriptions.items():
            log_materialization(context, SPECS[stage], capture, data_version, mask.metadata(metadata))
        for name, outcome in outcomes.items():
            log_check(context, CHECK_SPECS[name], capture, outcome, mask)
        if verdict:
            context.log.info(mask(f"{capture}: {verdict.disposition}. {verdict.reason or ''}"))
    if verdict and context.has_partition_key:
        context.instance.add_run_tags(context.run.run_id, {"egodata/disposition": str(verdict.disposition)})
    return {name: outcome.passed for name, outcome in outcomes.items()}


def _run_stages(run: CaptureRun, selection: Selection, *, is_stale: bool) -> CaptureState | None:
    """Run what the selection needs. Return the capture's verdict, unless that is out of date and was not asked for."""
    verdict = None if is_stale else ledger.current_state(run.lake, run.id)[1]
    needed = [stage for stage in SPECS if stage.name in selection.assets]
    if not verdict:  # or it has what every gate found
        needed += [stage for check in selection.checks for stage in stages_judging(check, run.program)]
    if episodes in needed:
        return run.state
    for stage in needed:
        run.result(stage)
    return verdict


def _log_failure(context: Context, lake: Lake, capture: str, error: Exception) -> None:
    """Say where it failed, and have the capture tried again."""
    stack = "" if isinstance(error, EgodataError) else "\n" + "".join(traceback.format_tb(error.__traceback__))
    cause = "The lake could not be read."
    with suppress(EgodataError, OSError):
        cause = Mask.for_text(lake, capture).of_names(explain(error))
        _leave_to_the_sensor(context, lake, capture)
    context.log.error(f"{capture} could not be processed: {cause}{stack}")


def _leave_to_the_sensor(context: Context, lake: Lake, capture: str) -> None:
    """Mark a capture as pending until a run commits its verdict. After a command, its user tries again instead."""
    if not command_of(context.run) and ledger.exists(lake, capture) and not lake.markers("pending", capture):
        lake.mark("pending", capture)
