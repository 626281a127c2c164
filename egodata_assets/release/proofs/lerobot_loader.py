"""A split in LeRobotDataset itself, through a DataLoader, and in the processors of its GR00T policy."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from egodata_assets.capture.streams.take import ACTION, STATE
from egodata_assets.release.canonical import CanonicalEpisode
from egodata_assets.release.exports.base import Destination, Loaded, Reopened
from egodata_assets.release.exports.lerobot import EPISODE_IDS_PATH, INDEX_TYPES
from egodata_assets.release.exports.lerobot_language import EVENTS, PERSISTENT
from egodata_assets.release.labels import Language

_BATCH = 8
_WINDOW = (-1, 0, 1)


class LeRobotLoader(Reopened):
    has_windows = True

    def __init__(self, to: Destination) -> None:
        layout = to.layout
        self._to, self._first, self._rows_in = to, 0, cache(_rows_of_each_episode)
        self._windowed_keys = ["index", *list(layout.cameras)[:1], *sorted(layout.features)[:1]]
        self._dataset = self._open({})
        self._windowed = self._open(dict.fromkeys(self._windowed_keys, _WINDOW))
        self._ids = pl.read_parquet(to.root / EPISODE_IDS_PATH, glob=False)["id"]
        meta = self._dataset.meta
        if float(meta.fps) != float(layout.rate_hz) or meta.total_frames != len(self._dataset.hf_dataset):
            raise ValueError(f"it states {meta.total_frames} frames at {meta.fps} fps, which it does not have")
        self.loader, self.episodes = f"lerobot {version('lerobot')}", self._dataset.num_episodes
        self.names = {key: meta.features[key]["names"] for key in layout.features}
        self.statistics = meta.stats or {}
        self.is_transcoded = any(meta.features[key]["info"]["video.codec"] != "h264" for key in layout.cameras)

    def _open(self, windows: Mapping[str, Sequence[int]]) -> Any:
        from lerobot.datasets.lerobot_dataset import LeRobotDataset

        seconds = {key: [float(n / self._to.layout.rate_hz) for n in steps] for key, steps in windows.items()}
        return LeRobotDataset("local/proof", root=self._to.root, return_uint8=True, delta_timestamps=seconds or None)

    def load(self, canonical: CanonicalEpisode, steps: Sequence[int]) -> Loaded:
        dataset, index = self._dataset, canonical.episode.index
        stated = dataset.meta.episodes[index]
        rows = range(stated["dataset_from_index"], stated["dataset_to_index"])
        table = dataset.hf_dataset.data.table.slice(rows.start, len(rows))
        values = {name: _as_numpy(table[name]) for name in (*canonical.columns, *INDEX_TYPES)}
        tasks = list(dataset.meta.tasks.index[values["task_index"]])
        if len(tasks) != canonical.episode.frames:
            return Loaded(self._ids[index], tasks, values, {})
        items = list(_items(dataset, [rows[step] for step in steps]))
        pictures = {
            key: [item[key].permute(1, 2, 0).numpy() for item in items]
            for key in (*canonical.cameras, *canonical.depths)
        }
        faults = [*self._misplaced(canonical, values, stated), *self._wrong_windows(canonical, rows, items)]
        for step, item in zip(steps, items, strict=True):
            differing = (n for n, own in values.items() if not np.array_equal(np.ravel(item[n]), np.ravel(own[step])))
            faults += [("values", f"frame {step} has another {name} in a batch") for name in differing]
            if item["task"] != canonical.episode.task_at(step) or _heard(item) != _meant(canonical.language, step):
                faults.append(("tasks", f"frame {step} has the words {(item['task'], *_heard(item))!r}"))
        return Loaded(self._ids[index], tasks, values, pictures, faults)

    def _misplaced(
        self, canonical: CanonicalEpisode, values: Mapping[str, Any], stated: Mapping[str, Any]
    ) -> list[tuple[str, str]]:
        steps, rate_hz = np.arange(canonical.episode.frames), float(self._to.layout.rate_hz)
        found = {name: values[name] for name in INDEX_TYPES} | {"length": stated["length"]}
        right: dict[str, Any] = {
            "index": self._first + steps,
            "frame_index": steps,
            "episode_index": canonical.episode.index,
        }
        right |= {"timestamp": steps / rate_hz, "length": len(steps)}
        for key in canonical.cameras:
            found[f"span of {key}"] = stated[f"videos/{key}/to_timestamp"] - stated[f"videos/{key}/from_timestamp"]
            right[f"span of {key}"] = len(steps) / rate_hz
        # The loader joins all data files, and would not notice. Its tools and others open the one that is named.
        named = self._to.root / self._dataset.meta.get_data_file_path(canonical.episode.index)
        found["data file"], right["data file"] = self._rows_in(named)[canonical.episode.index], len(steps)
        self._first += len(steps)
        return [
            ("values", f"has the wrong {n}") for n, each in right.items() if not np.allclose(found[n], each, 0, 1e-4)
        ]

    def _wrong_windows(
        self, canonical: CanonicalEpisode, rows: range, items: Sequence[Any]
    ) -> Iterator[tuple[str, str]]:
        """Padding repeats the step at that end."""
        for end, window, alone in zip(
            (0, -1), _items(self._windowed, [rows[0], rows[-1]]), (items[0], items[-1]), strict=True
        ):
            outside = [rows[end] + n not in rows for n in _WINDOW]
            for key in self._windowed_keys:
                is_own = np.array_equal(np.ravel(window[key][end]), np.ravel(alone[key]))
                if window[f"{key}_is_pad"].tolist() != outside or not is_own:
                    yield "windows", f"has a window of {key} that reads past its {'end' if end else 'start'}"


class GrootPolicyLoader(LeRobotLoader):
    """Without the vision-language step, which needs the model's own files."""

    def __init__(self, to: Destination) -> None:
        from lerobot.policies.groot.configuration_groot import GrootConfig
        from lerobot.policies.groot.processor_groot import GrootN17VLMEncodeStep, make_groot_pre_post_processors
        from lerobot.utils.feature_utils import dataset_to_policy_features

        super().__init__(to)
        features = dataset_to_policy_features(self._dataset.features)
        outputs = {ACTION: features.pop(ACTION)}
        config = GrootConfig(input_features=features, output_features=outputs, device="cpu")
        config.validate_features()
        self._ahead = config.action_delta_indices
        self._chunked = self._open({ACTION: self._ahead})
        self._before, self._after = make_groot_pre_post_processors(config, self._dataset.meta.stats)
        self._before.steps = [each for each in self._before.steps if not isinstance(each, GrootN17VLMEncodeStep)]
        self.loader += ", and its groot policy's processors"

    def load(self, canonical: CanonicalEpisode, steps: Sequence[int]) -> Loaded:
        first, loaded = self._first, super().load(canonical, steps)
        ends = [0, canonical.episode.frames - 1]
        packed = self._before(next(_batches(self._chunked, [first + step for step in ends])))
        (width, height), *_ = self._to.layout.cameras.values()
        if tuple(packed["video"].shape[2:]) != (len(canonical.cameras), height, width, 3):
            loaded.faults.append(("pixels", f"is packed as video of the shape {tuple(packed['video'].shape)}"))
        sizes = {key: canonical.columns[key].shape[1] for key in (STATE, ACTION)}
        inside = [[step + n < canonical.episode.frames for n in self._ahead] for step in ends]
        mask = packed["action_mask"].numpy()
        if mask[..., sizes[ACTION] :].any() or mask[..., : sizes[ACTION]].any(axis=2).tolist() != inside:
            loaded.faults.append(("windows", "has a chunk of actions whose padding is not masked"))
        spans = {key: [np.asarray((self.statistics or {})[key][name]) for name in ("min", "max")] for key in sizes}
        least, most = spans[STATE]
        found = {STATE: least + (packed["state"][:, 0, : sizes[STATE]].numpy() + 1) / 2 * (most - least)}
        found[ACTION] = self._after(packed[ACTION][:, 0]).numpy()
        for key, (least, most) in spans.items():  # the policy clips to what train has
            if (
                np.abs(found[key] - canonical.columns[key][ends].clip(least, most))
                > 1e-4 * np.maximum(np.abs(most), np.abs(least)) + 1e-6
            ).any():
                loaded.faults.append(("values", f"has another {key} after the processors"))
        return loaded


def _rows_of_each_episode(path: Path) -> Counter[int]:
    return Counter(pl.read_parquet(path, columns=["episode_index"], glob=False).to_series())


def _batches(dataset: Any, rows: Sequence[int]) -> Iterator[Any]:
    from lerobot.utils.collate import lerobot_collate_fn
    from torch.utils.data import DataLoader

    yield from DataLoader(dataset, batch_size=_BATCH, sampler=rows, collate_fn=lerobot_collate_fn)


def _items(dataset: Any, rows: Sequence[int]) -> Iterator[dict[str, Any]]:
    for batch in _batches(dataset, rows):
        yield from ({name: each[n] for name, each in batch.items()} for n in range(len(batch["task"])))


def _as_numpy(column: pa.ChunkedArray) -> Any:
    values = column.combine_chunks()
    if pa.types.is_primitive(values.type):
        return values.to_numpy(zero_copy_only=False)
    return values.flatten().to_numpy().reshape(len(values), -1)


def _heard(item: Mapping[str, Any]) -> tuple[str | None, list[str]]:
    """As LeRobot's own recipes would find them."""
    from lerobot.datasets.language_render import active_at

    subtask = active_at(float(item["timestamp"]), persistent=item.get(PERSISTENT) or [], style="subtask")
    return subtask and subtask["content"], sorted(row["content"] for row in item.get(EVENTS) or [])


def _meant(language: Language, step: int) -> tuple[str | None, list[str]]:
    subtask = next((each.text for each in reversed(language.subtasks) if each.frame <= step), None)
    return subtask, sorted(each.text or "" for each in language.narrations if each.frame == step)
