"""Small LeRobot datasets, written by hand so that a test can get any part of them wrong."""

import json
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from egodata_assets.sources.readers import lerobot
from egodata_assets.sources.readers.accounting import read_and_account
from egodata_assets.sources.readers.base import ReadError, files_under
from egodata_assets_tests import factories as make

FPS, CAMERA, SIZE = 10, "observation.images.top", (64, 48)
FROM, TO = f"videos/{CAMERA}/from_timestamp", f"videos/{CAMERA}/to_timestamp"


def vector(width, names=None, dtype="float32"):
    return {"dtype": dtype, "shape": [width], "names": names}


@dataclass
class Draft:
    """Frame n of the dataset is stamped n, and the action of row n is (n, -n)."""

    version: str = "v3.0"
    lengths: tuple = (6, 8, 7)
    tasks: tuple = ("Pick", "Place")
    info: dict = field(default_factory=dict)

    def __post_init__(self):
        self.starts = np.cumsum([0, *self.lengths]).tolist()
        self.features = {CAMERA: {"dtype": "video", "shape": [48, 64, 3], "names": None}, "action": vector(2)}
        self.features |= {name: vector(1, dtype="int64") for name in ("frame_index", "episode_index", "index")}
        self.features |= {"task_index": vector(1, dtype="int64"), "timestamp": vector(1)}
        self.rows, self.episodes, self.videos = [], [], {}
        for index, (first, length) in enumerate(zip(self.starts, self.lengths, strict=False)):
            self.rows += [
                {"action": [first + step + 0.0, 0.0 - first - step], "timestamp": step / FPS, "frame_index": step}
                | {"episode_index": index, "index": first + step, "task_index": index % 2}
                for step in range(length)
            ]
            self.episodes.append({"episode_index": index, "length": length, "tasks": [self.tasks[index % 2]]})
            if self.version < "v3":
                self.videos[f"chunk-000/{CAMERA}/episode_{index:06d}"] = {"frames": length, "first": first}
                continue
            pointers = (f"{of}/{name}_index" for of in ("data", f"videos/{CAMERA}") for name in ("chunk", "file"))
            self.episodes[-1] |= dict.fromkeys(pointers, 0) | {FROM: first / FPS, TO: (first + length) / FPS}
            self.episodes[-1] |= {"dataset_from_index": first, "dataset_to_index": first + length}
            self.videos[f"{CAMERA}/chunk-000/file-000"] = {"frames": self.starts[-1]}
        self.cuts = self.starts[1:-1] if self.version < "v3" else []  # the rows at which a new data file begins

    def add(self, key, value_of, feature=None):
        self.features |= {key: feature} if feature else {}
        for number, row in enumerate(self.rows):
            row[key] = value_of(number)

    def remove(self, key):
        self.features.pop(key)
        self.videos = {} if key == CAMERA else self.videos
        self.rows = [{name: value for name, value in row.items() if name != key} for row in self.rows]

    def write(self, root):
        counts = {"total_episodes": len(self.lengths), "total_frames": len(self.rows), "total_tasks": len(self.tasks)}
        info = {"codebase_version": self.version, "fps": FPS, "features": self.features} | counts | self.info
        (root / "meta/episodes/chunk-000").mkdir(parents=True)
        (root / "data/chunk-000").mkdir(parents=True)
        (root / "meta/info.json").write_text(json.dumps(info))
        table = pa.Table.from_pylist(self.rows)
        for number, (first, end) in enumerate(zip([0, *self.cuts], [*self.cuts, len(table)], strict=True)):
            name = f"episode_{number:06d}" if self.version < "v3" else f"file-{number:03d}"
            pq.write_table(table[first:end], root / f"data/chunk-000/{name}.parquet")
        if self.version < "v3":
            make.write_rows(root / "meta/episodes.jsonl", self.episodes)
            make.write_rows(root / "meta/tasks.jsonl", [{"task_index": n, "task": t} for n, t in enumerate(self.tasks)])
        else:
            pq.write_table(pa.Table.from_pylist(self.episodes), root / "meta/episodes/chunk-000/file-000.parquet")
            pd.DataFrame({"task_index": range(len(self.tasks))}, self.tasks).to_parquet(root / "meta/tasks.parquet")
        for name, options in self.videos.items():
            make.video(root / f"videos/{name}.mp4", **{"fps": FPS, "size": SIZE} | options)
        return root


@dataclass
class Read:
    """An episode as the reader takes it, from just the files that are listed for it."""

    folder: object
    tables: object
    part: str
    reading: object = None
    fault: str = ""

    def stamps(self, label="top"):
        frames = lerobot.frames(self.folder, label, part=self.part)
        return [make.read_stamp(frame.to_ndarray(format="rgb24")) for frame in frames]

    def exported(self):
        """Return each feature's values by their names."""
        return {
            key: pq.read_table(self.tables / stream.table, columns=list(names)).to_pydict()
            for stream in self.reading.streams
            for key, names in stream.exports_as.items()
        }

    @property
    def repairs(self):
        return " ".join(self.reading.repairs)

    @property
    def unread(self):
        return {item.name: item for item in self.reading.unread if item.holds != "description"}


def read_episodes(root):
    episodes = []
    for part in lerobot.list_episodes(files_under(root), root.joinpath).parts:
        episode = Read(root.with_name(f"{root.name}-{part.name}"), root.with_name(f"of-{part.name}"), part.name)
        episode.tables.mkdir()
        for name in (name for name in {*part.recordings, *part.descriptions} if (root / name).exists()):
            (episode.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (episode.folder / name).symlink_to(root / name)
        try:
            episode.reading = read_and_account(lerobot.READER, episode.folder, episode.tables, {"part": part.name})
            episode.fault = episode.reading.fault.cause if episode.reading.fault else ""
        except ReadError as error:
            episode.fault = error.fault.cause
        episodes.append(episode)
    return episodes
