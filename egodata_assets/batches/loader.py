"""LeRobot's loader, restricted to a local release so that it never contacts the Hub."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from lerobot.datasets import video_utils
from lerobot.datasets.lerobot_dataset import LeRobotDataset

from egodata_assets.batches.folder import ReleaseSplit, damaged
from egodata_assets.batches.windows import Offsets
from egodata_assets.core.errors import some_of

_REQUIRED_COLUMNS = ("index", "episode_index", "frame_index", "task_index", "timestamp", "step_time_ns")
_inherited_decoders: list[Any] = []


def _reset_decoder_cache() -> None:
    """Give a forked worker its own decoders. Inherited ones share file offsets and would decode the wrong bytes."""
    _inherited_decoders.append(video_utils._default_decoder_cache)  # kept alive so the child never closes them
    video_utils._default_decoder_cache = video_utils.VideoDecoderCache()


os.register_at_fork(after_in_child=_reset_decoder_cache)


class LocalLoader(LeRobotDataset):  # type: ignore[misc]
    """A `LeRobotDataset` that reads only the columns in `windows`, and raises where LeRobot would download."""

    def __init__(self, folder: ReleaseSplit, windows: Mapping[str, Offsets]) -> None:
        self._release_path = folder.path
        if missing := _missing_files(folder):
            raise damaged(folder.path, f"lerobot/{folder.split} lacks {some_of(missing, 3)}")
        for table in sorted(folder.root.glob("data/*/*.parquet")):
            _require_readable(folder, table)
        super().__init__(
            "local/release",
            root=folder.root,
            revision="local",  # a version number would be looked up on the Hub
            delta_timestamps={key: [float(n / folder.rate_hz) for n in offsets] for key, offsets in windows.items()},
            return_uint8=True,
        )
        if len(self) != sum(episode.frames for episode in folder.manifest.episodes if episode.split == folder.split):
            raise damaged(folder.path, f"lerobot/{folder.split} and manifest.json differ in their number of steps")
        self._select_features([*_REQUIRED_COLUMNS, *windows])

    def _download(self, *_: Any, **__: Any) -> None:
        raise damaged(self._release_path, "its tables lack some episodes")

    def _select_features(self, keys: Sequence[str]) -> None:
        """Drop every other column and camera. By default the loader decodes every camera for every example."""
        table = self.reader.hf_dataset
        self.reader.hf_dataset = table.select_columns([key for key in table.column_names if key in keys])
        for key in set(self.meta.camera_keys) - set(keys):
            del self.meta.features[key]


def _require_readable(folder: ReleaseSplit, table: Path) -> None:
    try:
        pq.read_metadata(table)
    except (OSError, pa.ArrowException) as error:
        raise damaged(folder.path, f"{table.relative_to(folder.path)} cannot be read") from error


def _missing_files(folder: ReleaseSplit) -> list[str]:
    """List the files that the split needs but lacks. LeRobot would try to download them from the Hub."""
    tables = sorted(folder.root.glob("meta/episodes/*/*.parquet"))
    needed = {"meta/tasks.parquet"} | (set() if tables else {"meta/episodes/chunk-000/file-000.parquet"})
    suffixes = {"data": "parquet"} | {
        f"videos/{key}": "mp4" for key, feature in folder.columns.items() if feature.dtype == "video"
    }
    for table in tables:
        for directory, suffix in suffixes.items():
            columns = (f"{directory}/chunk_index", f"{directory}/file_index")
            rows = folder.table(str(table.relative_to(folder.path)), *columns)
            needed |= {f"{directory}/chunk-{row[columns[0]]:03d}/file-{row[columns[1]]:03d}.{suffix}" for row in rows}
    return sorted(name for name in needed if not (folder.root / name).is_file())
