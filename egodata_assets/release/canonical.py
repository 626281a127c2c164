"""Loads a release's episodes in the canonical form that every export is written from and every proof compares with."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, groupby, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from egodata_assets.capture import depth
from egodata_assets.capture.privacy.sound import Sound
from egodata_assets.capture.retargeting.retarget import steps_of
from egodata_assets.capture.segmentation.maps import NAMES
from egodata_assets.capture.streams.take import ACTION
from egodata_assets.capture.timeline import view as views
from egodata_assets.capture.timeline.activity import DONE
from egodata_assets.core.lake import Derived, Lake
from egodata_assets.core.records.manifest import Outcome
from egodata_assets.core.records.release import PinnedCapture, Plan, ReleasedEpisode
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.time import Grid
from egodata_assets.core.records.timeline import (
    EVERY_TICK,
    TICK_PRESENT,
    Clip,
    DepthClip,
    Feature,
    Layout,
    SegmentationClip,
    View,
)
from egodata_assets.core.units import factor_between
from egodata_assets.release import pseudonyms
from egodata_assets.release.footage import DepthFootage, Footage, SegmentationFootage, SoundFootage, black_footage
from egodata_assets.release.labels import CaptureLabels, Language
from egodata_assets.release.native import NativeStreams

type Columns = dict[str, NDArray[Any]]

STEP_TIME = "step_time_ns"


@dataclass(frozen=True)
class CanonicalEpisode:
    """One episode's video, columns and language, independent of any export format."""

    episode: ReleasedEpisode  # its `capture` is the public id
    cameras: dict[str, Footage]
    depths: dict[str, DepthFootage]
    columns: Columns  # the features, and each feature's and camera's mask, source time and age
    ticks: NDArray[np.int64] | None  # the game engine's tick at each step
    language: Language
    native: NativeStreams
    provenance: dict[str, Any]  # its capture's pseudonyms and rights, and each feature's origin
    scratch: Path
    sound: SoundFootage | None = None
    label_tables: Callable[[], dict[str, pl.DataFrame]] = dict  # its rows of the tables in `labels/`, by name
    segmentations: dict[str, SegmentationFootage] = field(default_factory=dict)

    @property
    def maps(self) -> dict[str, DepthFootage]:
        """Return depth and segmentation, which are both 16-bit PNG."""
        return {**self.depths, **self.segmentations}

    def segment_names(self, steps: range) -> list[dict[str, Any]]:
        """Return what each segmentation's ids stand for in these steps, with frames that count from the first."""
        return [{"key": key} | row for key, maps in self.segmentations.items() for row in maps.names(steps)]

    @property
    def tasks(self) -> list[str]:
        """Return the task of each step."""
        episode = self.episode
        edges = [*sorted(frame for frame in {0, *episode.later_tasks} if frame < episode.frames), episode.frames]
        return [*chain.from_iterable([episode.task_at(first)] * (end - first) for first, end in pairwise(edges))]

    @property
    def metadata(self) -> dict[str, Any]:
        """Return the episode's row in an export's table of episodes."""
        fields = self.episode.model_dump(mode="json", exclude={"index", "later_tasks"})
        return {"episode_index": self.episode.index} | fields | self.provenance

    def valid_rows(self, name: str) -> NDArray[Any]:
        """Return a column's valid rows, with NaN for the ticks that a step does not have."""
        rows = self.columns[name].reshape(self.episode.frames, -1)
        if name == EVERY_TICK:
            rows = np.where(_tick_value_mask(self.columns[TICK_PRESENT], rows), rows, np.nan)
        return rows[self.columns.get(f"valid.{name}", slice(None))]

    def part(self, frames: range, name: str, index: int, layout: Layout) -> "CanonicalEpisode":
        """Return a range of the steps as an episode of its own, with only the layout's keys and no language."""
        whole, span, keys = self.episode, slice(frames.start, frames.stop), layout.keys
        times_ns, is_last = self.columns[STEP_TIME], frames.stop == whole.frames
        start_ns = int(times_ns[frames.start]) if frames.start else whole.start_ns
        kept = column_types(layout)
        later = {frame - frames.start: task for frame, task in whole.later_tasks.items() if frame in frames[1:]}
        changes = {
            "id": name,
            "index": index,
            "first_step": whole.first_step + frames.start,
            "frames": len(frames),
            "start_ns": start_ns,
            "task": whole.task_at(frames.start),
            "later_tasks": later,
            "moments": tuple(
                moment
                for moment in whole.moments
                if start_ns <= moment.at_ns and (is_last or moment.at_ns < times_ns[frames.stop])
            ),
        }
        if frames.stop < whole.frames - 1:  # dropping only the last step, which may have no action, keeps the outcome
            changes |= {"outcome": Outcome.INTERRUPTED, "terminal_state": None}
        return replace(
            self,
            episode=whole.model_copy(update=changes),
            cameras={
                key: replace(footage, frames=footage.frames[span])
                for key, footage in self.cameras.items()
                if key in keys
            },
            depths={key: replace(maps, frames=maps.frames[span]) for key, maps in self.depths.items() if key in keys},
            segmentations={
                key: replace(maps, frames=maps.frames[span]) for key, maps in self.segmentations.items() if key in keys
            },
            columns={name: values[span] for name, values in self.columns.items() if name in kept},
            ticks=None if self.ticks is None else self.ticks[span],
            language=Language(),
            sound=self.sound and replace(self.sound, first_step=whole.first_step + frames.start),
            label_tables=dict,
        )


def column_types(layout: Layout) -> dict[str, str]:
    """Return the name and dtype of every numeric or boolean column of a step."""
    types = dict.fromkeys(layout.features, "float32") | {STEP_TIME: "int64"}
    for key in layout.keys:
        types |= {f"valid.{key}": "bool", f"source_time_ns.{key}": "int64", f"age_ns.{key}": "int64"}
        if key in layout.cameras:
            types |= {f"repeated.{key}": "bool", f"redacted.{key}": "bool"}
        elif key in layout.features and not layout.features[key].policy_input:
            types[f"reconstructed.{key}"] = "bool"
    return types


def canonical_episodes(
    lake: Lake, plan: Plan, episodes: Sequence[ReleasedEpisode], stand_ins: Mapping[str, str] | None = None
) -> Iterator[CanonicalEpisode]:
    """Yield these episodes in canonical form.

    Only one capture's files are kept on this machine at a time, so finish with each episode before taking the next.
    A shard gives `stand_ins`, as its own captures may all lack a camera.
    """
    for capture, capture_episodes in groupby(episodes, key=lambda episode: plan.pinned[episode.capture]):
        labels = CaptureLabels.of(lake, capture)
        view = labels.view
        clips = {key: lake.pinned(location, Clip) for key, location in capture.clips.items()}
        depth_clips = {key: lake.pinned(location, DepthClip) for key, location in capture.depths.items()}
        (step_view, table), native = (
            steps_of(lake, view, capture.retargeting, capture.hands),
            NativeStreams(lake, view, labels.scrubber),
        )
        replaced = labels.scrubber.scrub_commands(step_view)
        if all(set(feature.commands) <= set(plan.commands) for feature in replaced.features.values()):
            step_view = replaced  # a version keeps the vocabulary that it was built with
        segmented = {key: lake.pinned(at, SegmentationClip) for key, at in capture.segmentations.items()}
        sound = lake.pinned(capture.sound, Sound) if capture.sound else None
        for episode in capture_episodes:
            frames = range(episode.first_step, episode.first_step + episode.frames)
            steps = table.slice(frames.start, len(frames))
            with lake.new_folder() as scratch:
                cameras = {
                    key: Footage.of(lake, clips[key], frames)
                    if key in clips
                    else black_footage(_any_clip(lake, plan, key, stand_ins), len(frames), scratch / f"{key}.mp4")
                    for key in plan.layout.cameras
                }
                depths = {
                    key: DepthFootage(
                        size, lake.payload(depth_clips[key], depth.MAPS) if key in depth_clips else None, frames
                    )
                    for key, size in plan.layout.depths.items()
                }
                segmentations = {
                    key: SegmentationFootage(size, maps, frames, names, labels.scrubber.text)
                    for key, size in plan.layout.segmentations.items()
                    for maps, names in [_segmentation_files(lake, segmented.get(key))]
                }
                columns = _columns(plan, step_view, steps)
                columns |= {
                    f"valid.{key}": columns[f"valid.{key}"] & maps.has_map() for key, maps in segmentations.items()
                }
                if DONE in step_view.features and DONE in columns:
                    columns[DONE] = _with_trimmed_end(
                        columns[DONE], table[DONE], frames, lake, capture, view.result.grid
                    )
                columns |= {f"redacted.{key}": footage.is_redacted() for key, footage in cameras.items()}
                ticks = steps[views.TICK].to_numpy() if views.TICK in steps.column_names else None
                provenance = _provenance(plan.layout, capture, step_view)
                language = labels.language(episode)
                yield CanonicalEpisode(
                    plan.as_exported(episode),
                    cameras,
                    depths,
                    columns,
                    ticks,
                    language,
                    native,
                    provenance,
                    scratch,
                    SoundFootage(lake, sound, view.result.grid, episode.first_step) if sound else None,
                    partial(labels.tables, episode),
                    segmentations,
                )
        for clip in clips.values():
            lake.forget(clip)
        for maps in depth_clips.values():
            lake.forget(maps)
        for record in segmented.values():
            lake.forget(record)
        if sound:
            lake.forget(sound)


def _segmentation_files(lake: Lake, record: Derived[SegmentationClip] | None) -> tuple[Path | None, Path | None]:
    return (lake.payload(record, depth.MAPS), lake.payload(record, NAMES)) if record else (None, None)


def _any_clip(lake: Lake, plan: Plan, key: str, stand_ins: Mapping[str, str] | None) -> Clip:
    locations = (capture.clips[key] for capture in plan.captures if key in capture.clips)
    return lake.pinned(stand_ins[key] if stand_ins else next(locations), Clip).result


def _provenance(layout: Layout, capture: PinnedCapture, view: View) -> dict[str, Any]:
    grants = capture.grants.values()
    until = min((grant.expires for grant in grants if grant.expires), default=None)
    return {
        **{key: capture.pseudonyms.get(key) for key in pseudonyms.COLUMNS},
        "rights": list(map(str, capture.grants)),
        "rights_references": sorted({grant.reference for grant in grants if grant.reference}),
        "rights_until": until,
        "privacy": str(capture.privacy.status),
        "absent": [key for key in layout.keys if not _view_key(key, view)],
        **{
            f"{name}.{key}": value and str(value)
            for key, feature in layout.features.items()
            for name in dict.fromkeys(("origin", *feature.varies))
            for value in [getattr(view.features.get(_view_key(key, view) or ""), name, None)]
        },
    }


def _view_key(key: str, view: View) -> str | None:
    """Return the view's key for an export key. With one tick per step, `ticks.*` comes from `action`."""
    if key in (*view.cameras, *view.depths, *view.segmentations, *view.features):
        return key
    return ACTION if key in (EVERY_TICK, TICK_PRESENT) and ACTION in view.features else None


def _columns(plan: Plan, view: View, steps: pa.Table) -> Columns:
    """Return an episode's columns. A feature that the capture lacks is all zeros, and marked invalid."""
    layout, absent = plan.layout, np.zeros(len(steps))
    columns = {name: np.zeros(len(steps), kind) for name, kind in column_types(layout).items()}
    columns[STEP_TIME] = steps[views.MOMENT].to_numpy()
    for key, feature in layout.features.items():
        view_key = _view_key(key, view)
        values = _values_by_name(plan, view.features[view_key], steps[view_key]) if view_key else {}
        for name, unit in view.features[key].units.items() if view_key == key else ():
            if (factor := factor_between(unit, feature.units.get(name))) not in (None, 1):
                values[name] = values[name].astype(np.float64) * factor
        if view_key and view_key != key:
            values = {f"+0 {name}": column for name, column in values.items()}
            values |= {"+0 present": steps[f"row.{ACTION}"].to_numpy() >= 0} if key == TICK_PRESENT else {}
        columns[key] = np.column_stack([values.get(name, absent) for name in feature.names]).astype(np.float32)
        if view_key and key != EVERY_TICK and feature.command_names:  # a step with no sample has no command to map
            columns[key][steps[f"row.{view_key}"].to_numpy() < 0] = 0
    if EVERY_TICK in columns:
        columns[EVERY_TICK][~_tick_value_mask(columns[TICK_PRESENT], columns[EVERY_TICK])] = 0
    for key, view_key in ((key, _view_key(key, view)) for key in layout.keys):
        if not view_key:
            continue
        valid, times_ns, rows = (steps[f"{name}.{view_key}"].to_numpy() for name in ("valid", "time_ns", "row"))
        columns |= {f"valid.{key}": valid, f"source_time_ns.{key}": times_ns}
        columns[f"age_ns.{key}"] = np.where(rows >= 0, columns[STEP_TIME] - times_ns, 0)
        if key in layout.cameras:
            columns[f"repeated.{key}"] = (rows >= 0) & ~valid
        elif f"reconstructed.{view_key}" in steps.column_names:
            columns[f"reconstructed.{key}"] = steps[f"reconstructed.{view_key}"].to_numpy()
    return columns


def _tick_value_mask(present: NDArray[Any], ticks: NDArray[Any]) -> NDArray[np.bool_]:
    """Expand a mask with one entry per tick to one entry per value of each tick."""
    return np.repeat(present > 0, ticks.shape[1] // present.shape[1], axis=1)


def _values_by_name(plan: Plan, feature: Feature, column: pa.ChunkedArray) -> Columns:
    """Return a feature's values by name, with each command as its index in the release's vocabulary."""
    rows = column.combine_chunks().flatten().to_numpy().reshape(len(column), -1)
    values = dict(zip(feature.names, rows.T, strict=True))
    in_release = np.array([plan.commands.index(command) for command in feature.commands])
    return values | {name: in_release[values[name].astype(int)] for name in feature.command_names}


def _with_trimmed_end(
    done: NDArray[Any], of_take: pa.ChunkedArray, frames: range, lake: Lake, capture: PinnedCapture, grid: Grid
) -> NDArray[Any]:
    """Give an episode whose end was trimmed the `next.done` of its last step before that, so that it still ends."""
    if frames.stop == grid.steps:
        return done
    for episode in lake.require(capture.state, CaptureState).episodes:
        if episode.trimmed_from and episode.step_range.stop == frames.stop and ".cut" not in episode.id:
            done = done.copy()
            last = of_take[grid.first_step_from(episode.trimmed_from.end_ns) - 1].as_py()
            done[-1:] = np.reshape(last, done[-1:].shape)
    return done
