"""LeRobot's loader, kept to the folder that it was given."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from lerobot.datasets import video_utils
from lerobot.datasets.lerobot_dataset import LeRobotDataset

from egodata_assets.batches.folder import Folder, damaged
from egodata_assets.batches.windows import Offsets
from egodata_assets.core.errors import some_of

_ALWAYS = ("index", "episode_index", "frame_index", "task_index", "timestamp", "step_time_ns")
_inherited_decoders: list[Any] = []


def _forget_the_parents_decoders() -> None:
    """A forked worker shares their files' positions with its siblings, and would decode the wrong bytes."""
    _inherited_decoders.append(video_utils._default_decoder_cache)  # not the child's to close either
    video_utils._default_decoder_cache = video_utils.VideoDecoderCache()


os.register_at_fork(after_in_child=_forget_the_parents_decoders)


class LocalLoader(LeRobotDataset):  # type: ignore[misc]
    def __init__(self, folder: Folder, windows: Mapping[str, Offsets]) -> None:
        self._release_path = folder.path
        if missing := _missing_files(folder):
            raise damaged(folder.path, f"lerobot/{folder.split} lacks {some_of(missing, 3)}")
        for table in sorted(folder.root.glob("data/*/*.parquet")):
            _must_be_whole(folder, table)
        super().__init__(
            "local/release",
            root=folder.root,
            revision="local",  # a version number would be looked up on the Hub
            delta_timestamps={key: [float(n / folder.rate_hz) for n in offsets] for key, offsets in windows.items()},
            return_uint8=True,
        )
        if len(self) != sum(each.frames for each in folder.manifest.episodes if each.split == folder.split):
            raise damaged(folder.path, f"lerobot/{folder.split} and manifest.json differ in their number of steps")
        self._read_only([*_ALWAYS, *windows])

    def _download(self, *_: Any, **__: Any) -> None:
        raise damaged(self._release_path, "its tables lack some episodes")

    def _read_only(self, keys: Sequence[str]) -> None:
        """Left alone, the loader decodes every camera for every example."""
        table = self.reader.hf_dataset
        self.reader.hf_dataset = table.select_columns([key for key in table.column_names if key in keys])
        for key in set(self.meta.camera_keys) - set(keys):
            del self.meta.features[key]


def _must_be_whole(folder: Folder, table: Path) -> None:
    try:
        pq.read_metadata(table)
    except (OSError, pa.ArrowException) as error:
        raise damaged(folder.path, f"{table.relative_to(folder.path)} cannot be read") from error


def _missing_files(folder: Folder) -> list[str]:
    """Any of these would send the loader to the Hub."""
    tables = sorted(folder.root.glob("meta/episodes/*/*.parquet"))
    needed = {"meta/tasks.parquet"} | (set() if tables else {"meta/episodes/chunk-000/file-000.parquet"})
    places = {"data": "parquet"} | {f"videos/{k}": "mp4" for k, each in folder.columns.items() if each.dtype == "video"}
    for table in tables:
        for place, suffix in places.items():
            columns = (f"{place}/chunk_index", f"{place}/file_index")
            rows = folder.table(str(table.relative_to(folder.path)), *columns)
            needed |= {f"{place}/chunk-{row[columns[0]]:03d}/file-{row[columns[1]]:03d}.{suffix}" for row in rows}
    return sorted(name for name in needed if not (folder.root / name).is_file())
