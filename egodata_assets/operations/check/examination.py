"""Runs one capture through the stages that need no clip, in a lake that is thrown away."""

from collections.abc import Collection, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from egodata_assets.analyzers.histograms import ClipHistograms
from egodata_assets.analyzers.motion import Motion
from egodata_assets.capture.episodes.cutting import Cut, leave_out_faulty
from egodata_assets.capture.fingerprints import Fingerprints
from egodata_assets.capture.ingest import datasets
from egodata_assets.capture.ingest.amend import Overrides
from egodata_assets.capture.ingest.discover import Arrival
from egodata_assets.capture.ingest.intake import receive
from egodata_assets.capture.streams.take import Take
from egodata_assets.capture.timeline import view as views
from egodata_assets.capture.timeline.activity import Activity, needs_picture, picture_change
from egodata_assets.capture.timeline.sync.signals import Modality, sync_signals
from egodata_assets.core.lake import Lake
from egodata_assets.core.lake.throwaway import throwaway_lake
from egodata_assets.core.programs import Program
from egodata_assets.core.programs.spec import PrivacyPolicy
from egodata_assets.core.records.checks import Check, Disposition, disposition_of
from egodata_assets.core.records.lags import VideoLag
from egodata_assets.core.records.streams import Picture
from egodata_assets.core.records.time import to_s
from egodata_assets.curation.demonstrations import Demonstration, demonstrations_of
from egodata_assets.gates import dataset_advice, timing
from egodata_assets.pipeline.run import CaptureRun, user_programs
from egodata_assets.sources.readers.isolation import reading_in_this_process
from egodata_assets.stages.episode_bounds import episode_bounds
from egodata_assets.stages.timelines import fingerprints, timelines


@dataclass(frozen=True)
class ExaminedEpisode:
    """One attempt in a capture."""

    demonstration: Demonstration
    is_held: bool
    active_s: tuple[float, float] | None  # the bounds that `trim` would propose; None if it is idle throughout

    @property
    def duration_s(self) -> float:
        """Return how long it lasts."""
        return self.demonstration.steps / self.demonstration.rate_hz


@dataclass(frozen=True)
class Examination:
    """What the gates found in one capture, and what the comparisons with other captures need."""

    capture: str = ""  # the id that its checks' advice names
    checks: list[Check] = field(default_factory=list)  # but for those that simply pass
    identity: str = ""
    keys: Mapping[str, str] = field(default_factory=dict)  # of its manifest
    device: Mapping[str, str] = field(default_factory=dict)
    duration_s: float = 0
    cameras: Mapping[str, Picture] = field(default_factory=dict)
    episodes: list[ExaminedEpisode] = field(default_factory=list)
    lags: list[VideoLag] = field(default_factory=list)
    fingerprints: Fingerprints | None = None
    error: str | None = None  # why it could not be examined at all

    @property
    def is_held(self) -> bool:
        """Return whether ingest would hold it, or any of its episodes."""
        return any(check.holds for check in self.checks)


_programs = cache(user_programs)  # a worker lasts for one check


def examine(arrival: Arrival, program: str | None, scratch: Path, *, is_isolated: bool) -> Examination:
    """Judge an upload as ingest would. With `is_isolated`, the caller survives a crash of this process."""
    with (
        reading_in_this_process() if is_isolated else nullcontext(),
        throwaway_lake(scratch, hashes_files=not arrival.part) as lake,
    ):
        capture = receive(lake, arrival, Overrides({"program": program} if program else {}), "check").id
        # Optical flow costs several decodes, and few robot datasets have a gyro to compare it with.
        run = _run_of(lake, capture, skips_flow=bool(datasets.dataset_reader(arrival.part, arrival.files)))
        if Motion.name in run.capture.skipped_analyzers and _needs_flow(run.take):
            run = _run_of(lake, capture, skips_flow=False)
        return _examination_of(run)


def _run_of(lake: Lake, capture: str, *, skips_flow: bool) -> CaptureRun:
    run = CaptureRun(lake, _programs(), capture)
    run.program = _without_models(run.program)
    skipped = (ClipHistograms.name, *[Motion.name] * skips_flow)
    run.capture = replace(run.capture, program=run.program, skipped_analyzers=skipped)
    return run


def _without_models(program: Program) -> Program:
    labels = program.labels.model_copy(update={"assist": ()})
    return program.model_copy(update={"privacy": PrivacyPolicy(), "analyzers": (), "labels": labels, "hands": None})


def _needs_flow(take: Take) -> bool:
    is_fixed = any(source.fixed for source in take.manifest.streams.values())
    has_turns = any(signal.sense is Modality.TURN for signal in sync_signals(take))
    return bool(take.cameras) and (is_fixed or has_turns)


def _examination_of(run: CaptureRun) -> Examination:
    cut = run.result(episode_bounds)
    checks = [*run.capture.checks_before(episode_bounds), *run.checks(episode_bounds)]
    if not cut and not disposition_of(checks).holds:
        checks.append(timing.nothing_to_export(run.id))
    take, aligned, prints = run.take, run.result(timelines), run.result(fingerprints)
    after_cutting, left_out = leave_out_faulty(cut.episodes, checks) if cut else (checks, [])
    is_held = disposition_of(after_cutting).holds
    if dataset_advice.is_imported(run.custody, take):
        checks = [dataset_advice.with_dataset_advice(check, run.id) for check in checks]
    return Examination(
        capture=run.id,
        checks=[check for check in checks if check.advice or check.disposition is not Disposition.ACCEPT],
        identity=run.custody.identity,
        keys=run.custody.plain_keys | {"program": run.program_name},
        device=take.device,
        duration_s=to_s(take.lead.timing.duration_ns) if take.lead else 0,
        cameras={name: camera.stream.picture for name, camera in take.cameras.items() if camera.stream.picture},
        episodes=_episodes(run, cut, {e.id for e in cut.episodes} if is_held else {item.episode for item in left_out})
        if cut
        else [],
        lags=[measured.whole for measured in aligned.video_lags] if aligned else [],
        fingerprints=Fingerprints.of(run.lake, prints.location) if prints else None,
    )


def _episodes(run: CaptureRun, cut: Cut, held: Collection[str]) -> list[ExaminedEpisode]:
    assert run.view
    view, is_game = run.view.result, bool(run.take.manifest.engine)
    table = pq.ParquetFile(run.lake.payload(run.view, views.TABLE)).read(use_threads=False)
    steps, episodes = pl.DataFrame(table), [episode for episode in cut.episodes if episode.steps > 0]
    change = picture_change(run.timeline, steps) if needs_picture(view, is_game=is_game) else None
    activity, robot = Activity(view, steps, change, is_game), run.take.device.get("model")
    demonstrations = demonstrations_of(cut.grid, view.features, table, episodes, run.id, robot)
    examined = []
    for episode, demonstration in zip(episodes, demonstrations, strict=True):
        kept = activity.kept_steps(episode.step_range) if activity.is_measured else episode.step_range
        active_s = (to_s(cut.grid.time_ns(kept.start)), to_s(cut.grid.time_ns(kept.stop))) if kept else None
        examined.append(ExaminedEpisode(demonstration, episode.id in held, active_s))
    return examined
