"""An episode as a Rerun recording: its video, signals and labels, with the hand and the robot that follows it."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from egodata_assets.capture.annotations.builder import annotations_of
from egodata_assets.capture.episodes.reviews import is_within
from egodata_assets.capture.privacy.viewing import video_to_show
from egodata_assets.capture.retargeting.retarget import FLAGS, RETARGETING, steps_of
from egodata_assets.capture.timeline import view as views
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Program
from egodata_assets.core.records.state import CaptureState, Episode
from egodata_assets.core.records.time import Interval
from egodata_assets.core.records.timeline import Clip, View
from egodata_assets.release.exports.shards import VideoShards
from egodata_assets.release.footage import Footage
from egodata_assets.review import replay_scene

TIMELINE = "master_clock"
_MOST_PLOTS = 8


def write_replay(lake: Lake, program: Program, state: CaptureState, episode: Episode | None, path: Path) -> None:
    """With no episode, of the whole take, black where privacy cuts. Masked values are left out, as gaps."""
    import rerun as rr

    view = lake.pinned(state.records["view"], View)
    held, table = steps_of(lake, view, state.records.get(RETARGETING))
    steps = range(episode.first_step, episode.first_step + episode.steps) if episode else range(held.grid.steps)
    table = table.slice(steps.start, len(steps))
    times_ns = table[views.MOMENT].to_numpy()
    with lake.new_folder() as scratch, rr.RecordingStream("egodata") as recording:
        recording.save(path)
        recording.send_recording_name(episode.id if episode else state.id)

        def send(entity: list[str], columns: Any, at: Any = slice(None)) -> None:
            timeline = rr.TimeColumn(TIMELINE, duration=times_ns[at].astype("timedelta64[ns]"))
            recording.send_columns(rr.new_entity_path(entity), [timeline], columns)

        for key in held.cameras:
            shard = VideoShards({0: (video := scratch / f"{key}.mp4")}.__getitem__, 0)
            clip = lake.pinned(state.records[key], Clip)
            footage = Footage.of(lake, clip, steps)
            shard.add(footage if episode else replace(footage, video=video_to_show(lake, state, key)), scratch)
            shard.close()
            recording.log(["cameras", key], asset := rr.AssetVideo(path=video), static=True)
            send(["cameras", key], rr.VideoFrameReference.columns_nanos(asset.read_frame_timestamps_nanos()))
        for key, feature in held.features.items():
            values = table[key].combine_chunks().flatten().to_numpy().reshape(len(steps), -1)
            recording.log(["signals", key], rr.SeriesLines(names=feature.names), static=True)
            shown = np.where(table[f"valid.{key}"].to_numpy()[:, None], values, np.nan)
            send(["signals", key], rr.Scalars.columns(scalars=shown))
        bounds = Interval(start_ns=held.grid.time_ns(steps.start), end_ns=held.grid.time_ns(steps.stop))
        if words := _words(lake, state, episode, bounds):
            # As columns, since `log` adds a second timeline, of the wall clock.
            moments = rr.TimeColumn(TIMELINE, duration=np.array([at for at, _ in words], "timedelta64[ns]"))
            recording.send_columns("labels", [moments], rr.TextLog.columns(text=[text for _, text in words]))
        has_scene = replay_scene.log_scene(lake, program, state, steps, times_ns, recording, send)
        recording.send_blueprint(_layout(held.cameras, held.features, has_scene))


def _words(lake: Lake, state: CaptureState, episode: Episode | None, bounds: Interval) -> list[tuple[int, str]]:
    episodes = [episode] if episode else state.episodes
    said = [(each.bounds.start_ns, f"task: {each.task or 'not stated'} ({each.outcome})") for each in episodes]
    said += [(m.at_ns, f"{m.kind}: {m.reason or ''}") for each in episodes for m in each.moments]
    labels = (
        each.label for each in annotations_of(lake, state).labels if each.is_usable and is_within(each.label, bounds)
    )
    said += [(max(each.start_ns, bounds.start_ns), f"{each.kind}: {each.title} ({each.origin})") for each in labels]
    said += [
        (max(each.start_ns, bounds.start_ns), f"{check.name}, {each}: {check.message.partition(':')[0]}")
        for check in state.checks
        for each in check.stretches
        if each.end_ns > bounds.start_ns and each.start_ns < bounds.end_ns
    ]
    return sorted(said)


def _layout(cameras: Mapping[str, Any], features: Mapping[str, Any], has_scene: bool) -> Any:
    import rerun as rr
    import rerun.blueprint as views

    pictures = [views.Spatial2DView(origin=rr.new_entity_path(["cameras", key]), name=key) for key in cameras]
    pictures += [views.Spatial3DView(origin="scene", name="hands and robot")] * has_scene
    first = sorted(features, key=lambda key: (key != "action", key != FLAGS))[:_MOST_PLOTS]
    plots = [views.TimeSeriesView(origin=rr.new_entity_path(["signals", key]), name=key) for key in first]
    words = views.TextLogView(origin="labels", name="labels and findings")
    below = views.Horizontal(views.Grid(*plots), words, column_shares=[3, 2]) if plots else words
    return views.Blueprint(
        views.Vertical(views.Horizontal(*pictures), below) if pictures else below,
        views.TimePanel(state="collapsed", timeline=TIMELINE),
        collapse_panels=True,
    )
