"""An episode as a Rerun recording: its video, signals and labels, with the hand and the robot that follows it."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from egodata_assets.capture.annotations.builder import annotations_of
from egodata_assets.capture.episodes.reviews import is_within
from egodata_assets.capture.hands.features import HANDS
from egodata_assets.capture.privacy.viewing import video_to_show
from egodata_assets.capture.retargeting.retarget import FLAGS, RETARGETING, steps_of
from egodata_assets.capture.timeline import view as views
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Program
from egodata_assets.core.records.hands import is_hand_key
from egodata_assets.core.records.state import CaptureState, Episode
from egodata_assets.core.records.time import Interval
from egodata_assets.core.records.timeline import Clip, View
from egodata_assets.release.exports.shards import VideoShards
from egodata_assets.release.footage import Footage
from egodata_assets.review import replay_hands, replay_scene

TIMELINE = "master_clock"
_MOST_PLOTS = 8


def write_replay(lake: Lake, program: Program, state: CaptureState, episode: Episode | None, path: Path) -> None:
    """Write an episode, or else the whole take, as a Rerun file. Privacy cuts are black, and masked values are gaps."""
    import rerun as rr

    view = lake.pinned(state.records["view"], View)
    layout, table = steps_of(lake, view, state.records.get(RETARGETING), state.records.get(HANDS))
    steps = range(episode.first_step, episode.first_step + episode.steps) if episode else range(layout.grid.steps)
    table = table.slice(steps.start, len(steps))
    times_ns = table[views.MOMENT].to_numpy()
    with lake.new_folder() as scratch, rr.RecordingStream("egodata") as recording:
        recording.save(path)
        recording.send_recording_name(episode.id if episode else state.id)

        def send(entity: list[str], columns: Any, at: Any = slice(None)) -> None:
            timeline = rr.TimeColumn(TIMELINE, duration=times_ns[at].astype("timedelta64[ns]"))
            recording.send_columns(rr.new_entity_path(entity), [timeline], columns)

        for key in layout.cameras:
            shard = VideoShards({0: (video := scratch / f"{key}.mp4")}.__getitem__, 0)
            clip = lake.pinned(state.records[key], Clip)
            footage = Footage.of(lake, clip, steps)
            if clip.result.copied or not episode:
                plain = clip.result.model_copy(update={"copied": None})
                footage = replace(footage, clip=plain, video=video_to_show(lake, state, key))
            shard.add(footage, scratch)
            shard.close()
            recording.log(["cameras", key], asset := rr.AssetVideo(path=video), static=True)
            send(["cameras", key], rr.VideoFrameReference.columns_nanos(asset.read_frame_timestamps_nanos()))
        has_hands = HANDS in state.records and replay_hands.log_hands(layout, table, recording, send)
        plotted = {
            key: feature
            for key, feature in layout.features.items()
            if not key.endswith((".pixels", ".joints")) or not is_hand_key(key)
        }
        for key, feature in plotted.items():
            values = table[key].combine_chunks().flatten().to_numpy().reshape(len(steps), -1)
            recording.log(["signals", key], rr.SeriesLines(names=feature.names), static=True)
            shown = np.where(table[f"valid.{key}"].to_numpy()[:, None], values, np.nan)
            send(["signals", key], rr.Scalars.columns(scalars=shown))
        bounds = Interval(start_ns=layout.grid.time_ns(steps.start), end_ns=layout.grid.time_ns(steps.stop))
        if words := _words(lake, state, episode, bounds):
            # As columns, since `log` adds a second timeline, of the wall clock.
            moments = rr.TimeColumn(TIMELINE, duration=np.array([at for at, _ in words], "timedelta64[ns]"))
            recording.send_columns("labels", [moments], rr.TextLog.columns(text=[text for _, text in words]))
        has_scene = replay_scene.log_scene(lake, program, state, steps, times_ns, recording, send)
        recording.send_blueprint(_layout(layout.cameras, plotted, has_scene, has_hands))


def _words(lake: Lake, state: CaptureState, episode: Episode | None, bounds: Interval) -> list[tuple[int, str]]:
    episodes = [episode] if episode else state.episodes
    entries = [
        (episode.bounds.start_ns, f"task: {episode.task or 'not stated'} ({episode.outcome})") for episode in episodes
    ]
    entries += [(m.at_ns, f"{m.kind}: {m.reason or ''}") for episode in episodes for m in episode.moments]
    labels = (
        label.label
        for label in annotations_of(lake, state).labels
        if label.is_usable and is_within(label.label, bounds)
    )
    entries += [
        (max(label.start_ns, bounds.start_ns), f"{label.kind}: {label.title} ({label.origin})") for label in labels
    ]
    entries += [
        (max(stretch.start_ns, bounds.start_ns), f"{check.name}, {stretch}: {check.message.partition(':')[0]}")
        for check in state.checks
        for stretch in check.stretches
        if stretch.end_ns > bounds.start_ns and stretch.start_ns < bounds.end_ns
    ]
    return sorted(entries)


def _layout(cameras: Mapping[str, Any], features: Mapping[str, Any], has_scene: bool, has_hands: bool) -> Any:
    import rerun as rr
    import rerun.blueprint as views

    pictures = [views.Spatial2DView(origin=rr.new_entity_path(["cameras", key]), name=key) for key in cameras]
    pictures += [views.Spatial3DView(origin="scene", name="hands and robot")] * has_scene
    pictures += [views.Spatial3DView(origin="hands", name="hands, in the camera's frame")] * has_hands
    first = sorted(features, key=lambda key: (key != "action", key != FLAGS))[:_MOST_PLOTS]
    plots = [views.TimeSeriesView(origin=rr.new_entity_path(["signals", key]), name=key) for key in first]
    words = views.TextLogView(origin="labels", name="labels and findings")
    below = views.Horizontal(views.Grid(*plots), words, column_shares=[3, 2]) if plots else words
    return views.Blueprint(
        views.Vertical(views.Horizontal(*pictures), below) if pictures else below,
        views.TimePanel(state="collapsed", timeline=TIMELINE),
        collapse_panels=True,
    )
