"""Checks a reviewer's new or moved episode against the others of its take."""

from egodata_assets.capture import ledger
from egodata_assets.capture.annotations.builder import annotations_of
from egodata_assets.capture.episodes.bounds import Attempt, stated_attempts, with_labels
from egodata_assets.core.errors import EgodataError, UsageError
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.labels import Label, LabelWithStatus, ReviewStatus
from egodata_assets.core.records.manifest import Outcome
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.time import Grid, Interval
from egodata_assets.pipeline.run import CaptureRun, user_programs


def check_bounds(lake: Lake, shown: CaptureState, label: Label, in_place_of: LabelWithStatus | None = None) -> None:
    """Refuse an attempt that would put frames in two episodes, join two, or lose an outcome."""
    state, run = ledger.current_state(lake, shown.id)[1] or shown, CaptureRun(lake, user_programs(), shown.id)
    if not run.view or run.take.footage != shown.footage:
        raise EgodataError(f"{shown.id} has been uploaded again since it was shown. Mark the episode again.")
    grid, standings = run.view.result.grid, annotations_of(lake, state).labels
    bounds = Interval(start_ns=label.start_ns, end_ns=label.end_ns)
    if len(_steps(bounds, grid)) < (least := run.program.thresholds.min_frames):
        raise UsageError(f"An episode needs {least} frames. Mark a longer one.")
    # Another annotator's label of the same attempt gives way too, as does a correction since it was shown.
    replaced = {in_place_of.label.id, in_place_of.repeats} - {None} if in_place_of else set()
    others = [
        standing
        for standing in standings
        if not replaced & {standing.label.id, standing.repeats, standing.label.supersedes}
    ]
    number = in_place_of.number if in_place_of else max((standing.number for standing in standings), default=0) + 1
    new = LabelWithStatus(label=label, status=ReviewStatus.ACCEPTED, judged_as=label.id, number=number)
    given = stated_attempts(run.timeline, grid)
    before, after = with_labels(given, standings), with_labels(given, [*others, new])
    was = next((attempt.bounds for attempt in before if in_place_of and attempt.bounds == _interval(in_place_of)), None)

    def shared(attempt: Attempt, interval: Interval | None) -> set[int]:
        return set(_steps(attempt.bounds, grid)) & set(_steps(interval, grid)) if interval else set()

    # What it shared before it was moved is not the reviewer's doing.
    overlapping = [
        attempt for attempt in after if attempt.bounds == bounds or shared(attempt, bounds) - shared(attempt, was)
    ]
    if len(overlapping) > 1:
        other = next((attempt for attempt in overlapping if attempt.bounds != bounds), overlapping[0])
        raise UsageError(
            f"Some of those frames are in episode {other.name}, from {other.bounds}. Mark others, or move that "
            "episode's bounds first."
        )
    kept = {attempt.bounds: attempt for attempt in after}
    gone = [
        attempt for attempt in before if attempt.bounds not in kept and attempt.source not in ("whole take", "dataset")
    ]
    if len(gone) > 1:
        raise UsageError(f"That would join episodes {gone[0].name} and {gone[1].name}. Mark frames of one of them.")
    kept |= {was: kept[bounds]} if was else {}
    for attempt in before:
        if attempt.outcome not in (None, Outcome.UNKNOWN) and not kept.get(attempt.bounds, attempt).outcome:
            raise UsageError(
                f"Episode {attempt.name} would lose its outcome, {attempt.outcome}, which it has from the episode that "
                "this divides. Give its label an outcome of its own first."
            )


def _interval(standing: LabelWithStatus) -> Interval:
    return Interval(start_ns=standing.label.start_ns, end_ns=standing.label.end_ns)


def _steps(bounds: Interval, grid: Grid) -> range:
    return range(grid.first_step_from(bounds.start_ns), grid.first_step_from(bounds.end_ns))
