"""Takes the report's sample frames from the release's own LeRobot export, so that they show what the buyer gets."""

import base64
import io
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

import pyarrow.parquet as pq
from PIL import Image

from egodata_assets.core.lake import Derived, Lake
from egodata_assets.core.media.h264 import read_frames
from egodata_assets.core.records.release import Contents, ReleasedEpisode
from egodata_assets.release.exports.lerobot import EPISODES_PATH, VIDEO_PATH

MOST_FRAMES = 8
_LONGER_SIDE_PX = 480


@dataclass(frozen=True)
class SampleFrame:
    """One frame of an export, as a JPEG in base64."""

    episode: ReleasedEpisode
    frame: int
    camera: str
    jpeg: str


def sample_frames(lake: Lake, record: Derived[Contents], captures: Collection[str]) -> list[SampleFrame]:
    """Return frames of these captures, spread evenly over tasks, episodes and cameras. None is chosen for its looks."""
    plan = record.result.plan
    episodes = _spread([episode for episode in plan.episodes if episode.capture in captures])
    picks: dict[tuple[str, int, str], ReleasedEpisode] = {}
    for number in range(MOST_FRAMES if episodes else 0):
        episode = episodes[number % len(episodes)]
        # A capture may lack an optional camera, whose frames are then black.
        if cameras := [key for key in plan.layout.cameras if key in plan.pinned[episode.capture].clips]:
            frame = episode.frames * (2 * number + 1) // (2 * MOST_FRAMES)
            picks[episode.id, frame, cameras[number % len(cameras)]] = episode
    frames = [
        SampleFrame(episode, frame, camera, _jpeg(lake, record, episode, frame, camera))
        for (_, frame, camera), episode in picks.items()
    ]
    lake.forget(record)
    return frames


def _spread(episodes: Sequence[ReleasedEpisode]) -> list[ReleasedEpisode]:
    """Take turns among the commonest tasks, and within each take episodes that lie evenly apart."""
    by_task: dict[str, list[ReleasedEpisode]] = defaultdict(list)
    for episode in episodes:
        by_task[episode.task].append(episode)
    spaced = (
        [group[len(group) * number // count] for number in range(count)]
        for group in sorted(by_task.values(), key=len, reverse=True)
        for count in [min(len(group), MOST_FRAMES)]
    )
    return [episode for episode in chain.from_iterable(zip_longest(*spaced)) if episode][:MOST_FRAMES]


def _jpeg(lake: Lake, record: Derived[Contents], episode: ReleasedEpisode, frame: int, camera: str) -> str:
    root, rate_hz = f"lerobot/{episode.split}", record.result.plan.layout.rate_hz
    columns = [f"videos/{camera}/{name}" for name in ("chunk_index", "file_index", "from_timestamp")]
    table = pq.read_table(lake.payload(record, f"{root}/{EPISODES_PATH}"), columns=columns)
    chunk, file, start_s = (column[episode.index].as_py() for column in table.columns)
    video = lake.payload(record, f"{root}/{VIDEO_PATH.format(video_key=camera, chunk_index=chunk, file_index=file)}")
    number = round(start_s * rate_hz) + frame
    (decoded,) = read_frames(video, rate_hz, range(number, number + 1))
    picture = Image.fromarray(decoded.to_ndarray(format="rgb24"))
    picture.thumbnail((_LONGER_SIDE_PX, _LONGER_SIDE_PX))
    picture.save(data := io.BytesIO(), "JPEG", quality=82)
    return base64.b64encode(data.getvalue()).decode()
