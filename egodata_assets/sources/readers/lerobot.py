"""Reads LeRobot v2 and v3 datasets, and GR00T's variant. Each episode is read separately, from its own files."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from av import VideoFrame
from numpy.typing import NDArray

from egodata_assets.core.machine import raise_if_system_error
from egodata_assets.core.records.streams import Fault, Picture, Reading
from egodata_assets.sources.readers import id_maps, lerobot_depth
from egodata_assets.sources.readers.base import Reader, ReadError
from egodata_assets.sources.readers.depth_maps import picture_map
from egodata_assets.sources.readers.lerobot_columns import add_vectors, label_of, read_tasks
from egodata_assets.sources.readers.lerobot_listing import data_files, list_episodes, picture_file
from egodata_assets.sources.readers.lerobot_meta import INFO, MODALITY, Episode, Meta
from egodata_assets.sources.readers.lerobot_rows import BOOKKEEPING, EpisodeRows, open_episode, open_meta
from egodata_assets.sources.readers.lerobot_video import pair, paired_pictures
from egodata_assets.sources.readers.steps import Steps, open_dataset_video
from egodata_assets.sources.readers.stills import still_pictures
from egodata_assets.sources.readers.video import main_track

_EPISODE_TABLE = "meta/episodes"
_USED_INFO = {
    "codebase_version": "the format",
    "fps": "the rate",
    "robot_type": "the device",
    **dict.fromkeys(("features", "data_path", "video_path", "chunks_size"), "the layout"),
}
_LOCATION_COLUMNS = re.compile(r"episode_index|length|dataset_(from|to)_index|(data|videos/.+)/\w+_(index|timestamp)")
_OUTCOME_COLUMNS = re.compile(r"success|fail|outcome|valid|reward", re.IGNORECASE)


def declares(folder: Path, *, part: str, **_: str) -> Iterator[str]:
    """Yield the name of every feature, column, metadata key, extra video track and file of an episode."""
    meta, episode = open_meta(folder, part)
    yield from meta.features
    for name in data_files(meta, episode):
        yield from meta.scan(name).collect_schema()
    yield from (f"{key} in {INFO}" for key in meta.info)
    yield from (f"{key} in {MODALITY}" for key in meta.modality)
    yield from (f"{column} in {_EPISODE_TABLE}" for column in _episode_columns(meta, episode))
    yield from _other_tracks(folder, meta, episode)
    yield from meta.names


def read(folder: Path, into: Path, *, part: str, segmentation: str = "") -> Reading:
    """Read one episode. A camera that cannot be read is recorded as lost, and the reading fails only if all are."""
    episode = open_episode(folder, part)
    meta = episode.meta
    steps = Steps(into, episode.times_ns, meta.rate_hz)
    present = [key for key in meta.keys_of("video", "image") if _has_pictures(episode, key)]
    for key in meta.keys_of("video", "image"):
        if key not in present:
            steps.mark_unread(key, "declared, with no file")
    segmented = _segmentation_keys(meta, segmentation)
    pictures = [key for key in present if key not in segmented.values()]
    lost: dict[str, Fault] = {}
    for label, key in labels_of(meta, is_depth=False).items():
        try:
            if key in pictures:
                steps.add_camera(label, _pictures(episode, key), sources=(key,))
        except ReadError as error:
            raise_if_system_error(error)
            steps.mark_unread(key, error.fault.cause.rstrip("."))
            lost[label] = error.fault
    if lost and not steps.streams:
        return Reading(fault=next(iter(lost.values())))
    tasks = read_tasks(steps, episode)
    outcome = add_vectors(steps, episode)
    if episode.stated_s is not None:
        steps.add_vectors("timestamp", "timestamps", {"timestamp_s": episode.stated_s})
    for label, key in labels_of(meta, is_depth=True).items():
        if key in pictures:
            unit = lerobot_depth.metres_per_unit(meta.features[key])
            steps.add_depth(label, key, _depth_maps(episode, key), metres_per_unit=unit)
    for label, key in segmented.items():
        if key in present:
            steps.add_segmentation(label, key, classes=_classes(meta.features[key]))
    steps.repairs[:0] = episode.repairs
    _account_for_metadata(steps, episode)
    device = {"model": str(meta.info.get("robot_type") or "not stated"), "format": f"LeRobot {meta.version}"}
    return steps.reading(tasks, device=device, outcome=outcome, lost_cameras=lost)


def frames(folder: Path, label: str, *, part: str, **_: str) -> Iterator[VideoFrame]:
    """Yield one camera's frames for an episode."""
    episode = open_episode(folder, part)
    yield from (frame for frame, _ in _pictures(episode, labels_of(episode.meta, is_depth=False)[label]))


def video_times(folder: Path, label: str, *, part: str, **_: str) -> tuple[Path, NDArray[Any]] | None:
    """Return one camera's video file and the time of each row's frame in it, or None for a camera of still images."""
    episode = open_episode(folder, part)
    key = labels_of(episode.meta, is_depth=False)[label]
    span = episode.episode.videos.get(key)
    return (folder / span.file, pair(episode, key).times_s) if span else None


def depths(folder: Path, label: str, *, part: str, **_: str) -> Iterator[NDArray[Any]]:
    """Yield one depth feature's maps for an episode."""
    episode = open_episode(folder, part)
    yield from _depth_maps(episode, labels_of(episode.meta, is_depth=True)[label])


def segmentations(folder: Path, label: str, *, part: str, segmentation: str = "") -> Iterator[NDArray[Any]]:
    """Yield one segmentation feature's maps for an episode."""
    episode = open_episode(folder, part)
    if (key := _segmentation_keys(episode.meta, segmentation)[label]) in episode.episode.videos:
        raise ReadError(f"{key} is compressed video, which changes values. Store segmentation with the dtype `image`.")
    return (id_maps.picture_ids(*file) for file in _picture_files(episode, key))


def _segmentation_keys(meta: Meta, segmentation: str) -> dict[str, str]:
    """Return the keys of the features that the program exports as segmentation or that say they are, by label."""
    labels = {
        key: id_maps.named_as(segmentation, label_of(key), key)
        or (label_of(key) if _info(meta.features[key]).get("is_segmentation_map") is True else None)
        for key in meta.keys_of("video", "image")
    }
    return {label: key for key, label in labels.items() if label}


def _info(feature: dict[str, Any]) -> dict[str, Any]:
    return info if isinstance(info := feature.get("info"), dict) else {}


def _classes(feature: dict[str, Any]) -> dict[int, str]:
    classes = classes if isinstance(classes := _info(feature).get("classes"), dict) else {}
    return {int(value): name for value, name in classes.items() if value.isdecimal() and isinstance(name, str)}


def labels_of(meta: Meta, *, is_depth: bool) -> dict[str, str]:
    """Return the keys of the cameras, or of the depth features, by stream label."""
    keys = [key for key in meta.keys_of("video", "image") if lerobot_depth.is_depth(meta.features[key]) == is_depth]
    uses = Counter(map(label_of, keys))
    return {label_of(key) if uses[label_of(key)] == 1 else key: key for key in keys}


def _has_pictures(episode: EpisodeRows, key: str) -> bool:
    span = episode.episode.videos.get(key)
    return span.file in episode.meta.names if span else key in episode.rows.columns


def _pictures(episode: EpisodeRows, key: str) -> Iterator[tuple[VideoFrame, Picture]]:
    if key not in episode.episode.videos:
        yield from still_pictures(_picture_files(episode, key))
        return
    pairing = pair(episode, key)
    episode.repairs += pairing.repairs
    yield from paired_pictures(episode, key, pairing)


def _depth_maps(episode: EpisodeRows, key: str) -> Iterator[NDArray[Any]]:
    if key not in episode.episode.videos:
        return (picture_map(*file) for file in _picture_files(episode, key))
    return lerobot_depth.decode_depth_video(
        (frame for frame, _ in _pictures(episode, key)), key, episode.meta.features[key]
    )


def _picture_files(episode: EpisodeRows, key: str) -> Iterator[tuple[bytes, str]]:
    """Yield each step's image file, embedded or stored by path, with its name for errors."""
    for step, cell in enumerate(episode.rows[key]):
        data, description = cell.get("bytes") if isinstance(cell, dict) else cell, f"frame {step} of {key}"
        if isinstance(data, bytes) and data:
            yield data, description
        elif name := picture_file(cell, key, episode.episode.index, episode.meta.names):
            yield (episode.folder / name).read_bytes(), description
        else:
            raise ReadError(
                f"{description} is neither embedded nor a file of the dataset. Copy the dataset with its images."
            )


def _episode_columns(meta: Meta, episode: Episode) -> list[str]:
    """Return the episode table's columns. Its hundreds of statistics columns share the name `stats`."""
    tables = (name for name in meta.episode_files if name.endswith(".parquet"))
    columns = [*episode.row, *(column for name in tables for column in meta.scan(name).collect_schema())]
    return list(dict.fromkeys("stats" if column.startswith("stats/") else column for column in columns))


def _other_tracks(folder: Path, meta: Meta, episode: Episode) -> Iterator[str]:
    for key, span in episode.videos.items():
        if span.file in meta.names:
            with suppress(ReadError), open_dataset_video(folder, span.file) as container:  # `read` reports that error
                main = main_track(container)
                others = [track for track in container.streams if main is None or track.index != main.index]
                yield from [f"{track.type} track {track.index} of {key}" for track in others]


def _account_for_metadata(steps: Steps, loaded: EpisodeRows) -> None:
    meta, episode = loaded.meta, loaded.episode
    unread_names = {item.name for item in steps.unread}
    steps.used |= {name: use for name, use in BOOKKEEPING.items() if name not in unread_names}
    for key in meta.info:
        if key in _USED_INFO:
            steps.used[f"{key} in {INFO}"] = _USED_INFO[key]
        else:
            reason = "a release makes its own splits" if key == "splits" else "it describes the whole dataset"
            steps.mark_unread(f"{key} in {INFO}", reason, holds="description")
    for key in meta.modality:
        if key in ("state", "action"):
            steps.used[f"{key} in {MODALITY}"] = "the groups"
        else:
            steps.mark_unread(f"{key} in {MODALITY}", "it gives GR00T's names for features", holds="description")
    for column in _episode_columns(meta, episode):
        name, value = f"{column} in {_EPISODE_TABLE}", episode.row.get(column)
        if _LOCATION_COLUMNS.fullmatch(column) or column == "tasks":
            steps.used[name] = "the task" if column == "tasks" else "the layout"
        elif (
            column != "stats"
            and (isinstance(value, list | dict) or _OUTCOME_COLUMNS.search(column))
            and value is not None
        ):
            steps.mark_unread(name, "LeRobot does not define it. Import it as labels, or state it in a sheet")
        else:
            steps.mark_unread(name, "it describes the episode", holds="description")
    for name in _other_tracks(loaded.folder, meta, episode):
        steps.mark_unread(name, "only the pictures of a camera's video are read")
    _account_for_files(steps, loaded)


def _account_for_files(steps: Steps, loaded: EpisodeRows) -> None:
    meta, episode = loaded.meta, loaded.episode
    steps.used |= dict.fromkeys([INFO, *meta.episode_files], "the layout")
    steps.used |= dict.fromkeys(data_files(meta, episode), "the steps")
    steps.used |= {span.file: f"the video of {key}" for key, span in episode.videos.items() if span.file in meta.names}
    steps.used |= {
        name: use
        for name, use in ((meta.task_file, "the task"), (MODALITY, "the groups"))
        if name in meta.names and name
    }
    for key in meta.keys_of("image"):
        cells = loaded.rows.get_column(key, default=[])
        files = filter(None, (picture_file(cell, key, episode.index, meta.names) for cell in cells))
        steps.used |= dict.fromkeys(files, f"a picture of {key}")
    for name in meta.names:
        if name not in steps.used:
            steps.mark_unread(name, "annotations are not read from a dataset. Import them as labels")


READER = Reader(
    "lerobot",
    4,
    (),
    read,
    frames,
    program="teleop",
    takes_folder=True,
    marks_folder=lambda name, text: name.endswith(INFO) and "codebase_version" in text(),
    marker_depth=2,
    list_parts=list_episodes,
    depths=depths,
    segmentations=segmentations,
    takes_segmentation=True,
    declares=declares,
    video_times=video_times,
)
