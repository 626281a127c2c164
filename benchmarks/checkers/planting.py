"""Writes copies of the real G1 dataset in which chosen episodes each have one fault."""

import json
import shutil
from dataclasses import dataclass, field

import av
import numpy as np
import polars as pl

CAMERA, STATE, ACTION, FPS = "observation.images.cam_high", "observation.state", "action", 30
ELBOW, ARM = 10, slice(7, 14)  # of the arm that works


@dataclass
class Episode:
    """One episode, as it will be written."""

    source: object  # its video
    state: np.ndarray
    action: np.ndarray
    first_index: int
    times_s: np.ndarray = None
    frame_indices: np.ndarray = None
    task_index: int = 0
    extra_length: int = 0
    index_offset: int = 0
    edit_pictures: object = None
    edit_statistics: object = None
    edit_files: object = None
    others: list = field(default_factory=list)

    @property
    def middle(self):
        """The first of the 45 steps in which the elbow travels furthest."""
        elbow = self.action[:, ELBOW]
        return 30 + int(np.abs(elbow[75:-30] - elbow[30:-75]).argmax())


def spike_in_the_action(episode):
    episode.action[episode.middle, ELBOW] += 0.5


def spike_in_the_state(episode):
    episode.state[episode.middle, ELBOW] += 0.5


def spike_in_every_joint(episode):
    episode.action[episode.middle] += 3


def jump_in_the_state(episode):
    episode.state[episode.middle :, ELBOW] += 0.5


def stalled_joint(episode):
    episode.state[episode.middle : episode.middle + 60, ELBOW] = episode.state[episode.middle, ELBOW]


def dead_joint(episode):
    episode.state[:, ELBOW] = episode.state[0, ELBOW]


def frozen_state(episode):
    episode.state[episode.middle : episode.middle + 45] = episode.state[episode.middle]


def frozen_action(episode):
    episode.action[60:] = episode.action[60]


def action_copies_the_state(episode):
    episode.action[:] = episode.state


def one_column_copies_the_state(episode):
    episode.action[:, ELBOW] = episode.state[:, ELBOW]


def action_is_the_next_state(episode):
    episode.action[:-1] = episode.state[1:]


def state_and_action_swapped(episode):
    episode.state, episode.action = episode.action, episode.state


def degrees_among_radians(episode):
    episode.state, episode.action = np.degrees(episode.state), np.degrees(episode.action)


def nan_in_the_action(episode):
    episode.action[episode.middle, ELBOW] = np.nan


def noisy_action(episode):
    episode.action[:, ARM] += np.random.default_rng(0).normal(0, 0.03, episode.action[:, ARM].shape)


def video_half_a_second_late(episode):
    episode.edit_pictures = lambda pictures: [pictures[0]] * 15 + pictures[:-15]


def frozen_video(episode):
    first = episode.middle
    episode.edit_pictures = lambda pictures: pictures[:first] + [pictures[first]] * 45 + pictures[first + 45 :]


def black_video(episode):
    episode.edit_pictures = lambda pictures: pictures[:90] + [pictures[0] // 32] * 60 + pictures[150:]


def copy_of_another_episode(episode):
    other = episode.others[0]
    episode.source, episode.state, episode.action = other.source, other.state, other.action


def wrong_length(episode):
    episode.extra_length = 12


def stale_statistics(episode):
    episode.edit_statistics = lambda stored: stored[ACTION].update(mean=[2 * m + 0.3 for m in stored[ACTION]["mean"]])


def gap_in_the_frame_index(episode):
    episode.frame_indices = np.arange(len(episode.state)) + 3 * (np.arange(len(episode.state)) > 100)


def gap_in_the_global_index(episode):
    episode.index_offset = 5


def jittering_timestamps(episode):
    episode.times_s = np.arange(len(episode.state)) / FPS + np.sin(np.arange(len(episode.state))) * 0.004


def timestamps_run_backwards(episode):
    episode.times_s = np.arange(len(episode.state)) / FPS
    episode.times_s[[100, 101]] = episode.times_s[[101, 100]]


def unknown_task(episode):
    episode.task_index = 7


def short_video(episode):
    episode.edit_pictures = lambda pictures: pictures[:-10]


def missing_video(episode):
    episode.edit_files = lambda _, video: video.unlink()


def truncated_video(episode):
    episode.edit_files = lambda _, video: video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])


def damaged_video(episode):
    def damage(_, video):
        data = bytearray(video.read_bytes())
        data[len(data) // 2 : len(data) // 2 + 4000] = bytes(4000)
        video.write_bytes(data)

    episode.edit_files = damage


def missing_table(episode):
    episode.edit_files = lambda table, _: table.unlink()


IN_THE_SIGNALS = (
    *(spike_in_the_action, spike_in_the_state, spike_in_every_joint, jump_in_the_state, stalled_joint, dead_joint),
    *(frozen_state, frozen_action, action_copies_the_state, one_column_copies_the_state, action_is_the_next_state),
    *(state_and_action_swapped, degrees_among_radians, nan_in_the_action, noisy_action, video_half_a_second_late),
    *(frozen_video, black_video, copy_of_another_episode),
)
IN_THE_FILES = (
    *(wrong_length, stale_statistics, gap_in_the_frame_index, jittering_timestamps, timestamps_run_backwards),
    *(unknown_task, short_video, missing_video, truncated_video, damaged_video, missing_table, gap_in_the_global_index),
)


def write_dataset(source, folder, count, faults, *, has_video=True):
    """Write the first `count` episodes with true statistics. `faults` has the function for each spoiled episode."""
    info, episodes = json.loads((source / "meta/info.json").read_text()), []
    for index in range(count):
        table, video = _paths(source, index)
        state, action = (np.array(pl.read_parquet(table)[key].to_list()) for key in (STATE, ACTION))
        episodes.append(Episode(video, state, action, sum(len(each.state) for each in episodes), others=episodes))
        if index in faults:
            faults[index](episodes[-1])
    if not has_video:
        del info["features"][CAMERA]
    info |= {"total_episodes": count, "total_videos": count * has_video, "splits": {"train": f"0:{count}"}}
    info["total_frames"] = sum(len(episode.state) for episode in episodes)
    (folder / "meta").mkdir(parents=True)
    (folder / "meta/info.json").write_text(json.dumps(info))
    shutil.copyfile(source / "meta/tasks.jsonl", folder / "meta/tasks.jsonl")
    task = json.loads((source / "meta/tasks.jsonl").read_text())["task"]
    rows = [_write_episode(episode, index, folder, task, has_video) for index, episode in enumerate(episodes)]
    for name, lines in zip(("episodes", "episodes_stats"), zip(*rows, strict=True), strict=True):
        (folder / f"meta/{name}.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    return folder


def _paths(folder, index):
    name = f"episode_{index:06d}"
    return folder / f"data/chunk-000/{name}.parquet", folder / f"videos/chunk-000/{CAMERA}/{name}.mp4"


def _write_episode(episode, index, folder, task, has_video):
    table, video = _paths(folder, index)
    steps, vectors = np.arange(len(episode.state)), {STATE: episode.state, ACTION: episode.action}
    columns = {key: pl.Series(values.tolist(), dtype=pl.List(pl.Float32)) for key, values in vectors.items()}
    columns |= {
        "timestamp": (steps / FPS if episode.times_s is None else episode.times_s).astype(np.float32),
        "frame_index": steps if episode.frame_indices is None else episode.frame_indices,
        "episode_index": 0 * steps + index,
        "index": steps + episode.first_index + episode.index_offset * (steps > 100),
        "task_index": 0 * steps + episode.task_index,
    }
    table.parent.mkdir(parents=True, exist_ok=True)
    pl.DataFrame(columns).write_parquet(table)
    if has_video:
        video.parent.mkdir(parents=True, exist_ok=True)
        if episode.edit_pictures:
            _encode(video, episode.edit_pictures(_decode(episode.source)))
        else:
            shutil.copyfile(episode.source, video)
    functions = {"min": np.nanmin, "max": np.nanmax, "mean": np.nanmean, "std": np.nanstd}
    stored = {
        key: {name: function(values, axis=0).tolist() for name, function in functions.items()} | {"count": [len(steps)]}
        for key, values in vectors.items()
    }
    if episode.edit_statistics:
        episode.edit_statistics(stored)
    if episode.edit_files:
        episode.edit_files(table, video)
    listed = {"episode_index": index, "tasks": [task], "length": len(steps) + episode.extra_length}
    return listed, {"episode_index": index, "stats": stored}


def _decode(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def _encode(path, pictures):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", FPS, {"preset": "ultrafast", "crf": "23"})
        stream.height, stream.width = pictures[0].shape[:2]
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode())


def write_full_size(source, folder, count):
    """Write `count` episodes by repeating the two that a real 640x480 AV1 dataset has."""
    info = json.loads((source / "meta/info.json").read_text())
    originals, lines, first = sorted(source.glob("data/*/*.parquet")), [], 0
    for index in range(count):
        original = originals[index % len(originals)]
        rows, (table, video) = pl.read_parquet(original), _paths(folder, index)
        for path in (table, video):
            path.parent.mkdir(parents=True, exist_ok=True)
        rows.with_columns(episode_index=pl.lit(index), index=first + pl.int_range(len(rows))).write_parquet(table)
        shutil.copyfile(next(source.glob(f"videos/*/{CAMERA}/{original.stem}.mp4")), video)
        lines.append({"episode_index": index, "tasks": [], "length": len(rows)})
        first += len(rows)
    (folder / "meta").mkdir()
    shutil.copyfile(source / "meta/tasks.jsonl", folder / "meta/tasks.jsonl")
    (folder / "meta/episodes.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    (folder / "meta/info.json").write_text(json.dumps(info | {"total_episodes": count, "total_frames": first}))
    return folder
