"""Reads a split back with LeRobotDataset and a DataLoader, and through the processors of LeRobot's GR00T policy."""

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

_BATCH_SIZE = 8
_WINDOW = (-1, 0, 1)


class LeRobotLoader(Reopened):
    """A split, opened in LeRobotDataset."""

    has_windows = True

    def __init__(self, destination: Destination) -> None:
        layout, shard, split = destination.layout, destination.shard, destination.split
        self._destination, self._rows_in = destination, cache(_rows_of_each_episode)
        self._first_index = self._first_row = shard.first_frames[split] if shard else 0
        own = shard.plan.by_split()[split] if shard else []
        self._episodes = [episode.index for episode in own] or None
        self._windowed_keys = ["index", *list(layout.cameras)[:1], *sorted(layout.features)[:1]]
        self._dataset = self._open({})
        self._windowed = self._open(dict.fromkeys(self._windowed_keys, _WINDOW))
        self._ids = pl.read_parquet(destination.root / EPISODE_IDS_PATH, glob=False)["id"]
        meta = self._dataset.meta
        elsewhere = shard.split_frames[split] - sum(episode.frames for episode in own) if shard else 0
        if float(meta.fps) != float(layout.rate_hz) or meta.total_frames != len(self._dataset.hf_dataset) + elsewhere:
            raise ValueError(f"its metadata states {meta.total_frames} frames at {meta.fps} fps, which is wrong")
        self.loader, self.episodes = f"lerobot {version('lerobot')}", meta.total_episodes
        self.names = {key: meta.features[key]["names"] for key in layout.features}
        self.statistics = meta.stats or {}
        self.codec = "av1" if any(meta.features[k]["info"]["video.codec"] == "av1" for k in layout.cameras) else "h264"

    def _open(self, windows: Mapping[str, Sequence[int]]) -> Any:
        from lerobot.datasets.lerobot_dataset import LeRobotDataset

        seconds = {key: [float(n / self._destination.layout.rate_hz) for n in steps] for key, steps in windows.items()}
        return LeRobotDataset(
            "local/proof",
            root=self._destination.root,
            episodes=self._episodes,
            return_uint8=True,
            delta_timestamps=seconds or None,
        )

    def load(self, canonical: CanonicalEpisode, steps: Sequence[int]) -> Loaded:
        """Read an episode back, and test its indices, time windows, batches and language."""
        dataset, index = self._dataset, canonical.episode.index
        stated = dataset.meta.episodes[index]
        rows = range(stated["dataset_from_index"] - self._first_row, stated["dataset_to_index"] - self._first_row)
        table = dataset.hf_dataset.data.table.slice(rows.start, len(rows))
        values = {name: _as_numpy(table[name]) for name in (*canonical.columns, *INDEX_TYPES)}
        tasks = list(dataset.meta.tasks.index[values["task_index"]])
        if len(tasks) != canonical.episode.frames:
            return Loaded(self._ids[index], tasks, values, {})
        items = list(_items(dataset, [rows[step] for step in steps]))
        pictures = {
            key: [item[key].permute(1, 2, 0).numpy() for item in items] for key in (*canonical.cameras, *canonical.maps)
        }
        faults = [*self._wrong_indices(canonical, values, stated), *self._wrong_windows(canonical, rows, items)]
        for step, item in zip(steps, items, strict=True):
            differing = (
                n for n, column in values.items() if not np.array_equal(np.ravel(item[n]), np.ravel(column[step]))
            )
            faults += [("values", f"frame {step} has a different {name} in a batch") for name in differing]
            if item["task"] != canonical.episode.task_at(step) or _loaded_language(item) != _expected_language(
                canonical.language, step
            ):
                faults.append(
                    (
                        "tasks",
                        f"frame {step} has the wrong task or language: {(item['task'], *_loaded_language(item))!r}",
                    )
                )
        return Loaded(self._ids[index], tasks, values, pictures, faults)

    def _wrong_indices(
        self, canonical: CanonicalEpisode, values: Mapping[str, Any], stated: Mapping[str, Any]
    ) -> list[tuple[str, str]]:
        steps, rate_hz = np.arange(canonical.episode.frames), float(self._destination.layout.rate_hz)
        actual = {name: values[name] for name in INDEX_TYPES} | {"length": stated["length"]}
        expected: dict[str, Any] = {
            "index": self._first_index + steps,
            "frame_index": steps,
            "episode_index": canonical.episode.index,
        }
        expected |= {"timestamp": steps / rate_hz, "length": len(steps)}
        for key in canonical.cameras:
            actual[f"span of {key}"] = stated[f"videos/{key}/to_timestamp"] - stated[f"videos/{key}/from_timestamp"]
            expected[f"span of {key}"] = len(steps) / rate_hz
        # The loader joins all data files, so it would miss a wrong file index. Other tools open the named file.
        named = self._destination.root / self._dataset.meta.get_data_file_path(canonical.episode.index)
        actual["data file"], expected["data file"] = self._rows_in(named)[canonical.episode.index], len(steps)
        self._first_index += len(steps)
        return [
            ("values", f"has the wrong {n}")
            for n, value in expected.items()
            if not np.allclose(actual[n], value, 0, 1e-4)
        ]

    def _wrong_windows(
        self, canonical: CanonicalEpisode, rows: range, items: Sequence[Any]
    ) -> Iterator[tuple[str, str]]:
        """Yield a fault for each window at an episode's end that is not padded by repeating the step at that end."""
        for end, window, single in zip(
            (0, -1), _items(self._windowed, [rows[0], rows[-1]]), (items[0], items[-1]), strict=True
        ):
            outside = [rows[end] + n not in rows for n in _WINDOW]
            for key in self._windowed_keys:
                is_own = np.array_equal(np.ravel(window[key][end]), np.ravel(single[key]))
                if window[f"{key}_is_pad"].tolist() != outside or not is_own:
                    yield "windows", f"has a window of {key} that reads past its {'end' if end else 'start'}"


class GrootPolicyLoader(LeRobotLoader):
    """A split, run through the GR00T policy's processors except the vision-language step, which needs the model."""

    def __init__(self, destination: Destination) -> None:
        from lerobot.policies.groot.configuration_groot import GrootConfig
        from lerobot.policies.groot.processor_groot import GrootN17VLMEncodeStep, make_groot_pre_post_processors
        from lerobot.utils.feature_utils import dataset_to_policy_features

        super().__init__(destination)
        features = dataset_to_policy_features(self._dataset.features)
        outputs = {ACTION: features.pop(ACTION)}
        config = GrootConfig(input_features=features, output_features=outputs, device="cpu")
        config.validate_features()
        self._action_offsets = config.action_delta_indices
        self._chunked = self._open({ACTION: self._action_offsets})
        self._preprocessor, self._postprocessor = make_groot_pre_post_processors(config, self._dataset.meta.stats)
        self._preprocessor.steps = [
            step for step in self._preprocessor.steps if not isinstance(step, GrootN17VLMEncodeStep)
        ]
        self.loader += ", and its groot policy's processors"

    def load(self, canonical: CanonicalEpisode, steps: Sequence[int]) -> Loaded:
        """Read an episode back, and test the packed video, the action mask and the normalization round trip."""
        first, loaded = self._first_index, super().load(canonical, steps)
        ends = [0, canonical.episode.frames - 1]
        packed = self._preprocessor(next(_batches(self._chunked, [first + step for step in ends])))
        (width, height), *_ = self._destination.layout.cameras.values()
        if tuple(packed["video"].shape[2:]) != (len(canonical.cameras), height, width, 3):
            loaded.faults.append(("pixels", f"is packed as video of the shape {tuple(packed['video'].shape)}"))
        sizes = {key: canonical.columns[key].shape[1] for key in (STATE, ACTION)}
        inside = [[step + n < canonical.episode.frames for n in self._action_offsets] for step in ends]
        mask = packed["action_mask"].numpy()
        if mask[..., sizes[ACTION] :].any() or mask[..., : sizes[ACTION]].any(axis=2).tolist() != inside:
            loaded.faults.append(("windows", "has a chunk of actions whose padding is not masked"))
        spans = {key: [np.asarray((self.statistics or {})[key][name]) for name in ("min", "max")] for key in sizes}
        low, high = spans[STATE]
        restored = {STATE: low + (packed["state"][:, 0, : sizes[STATE]].numpy() + 1) / 2 * (high - low)}
        restored[ACTION] = self._postprocessor(packed[ACTION][:, 0]).numpy()
        for key, (low, high) in spans.items():  # the policy clips to what train has
            if (
                np.abs(restored[key] - canonical.columns[key][ends].clip(low, high))
                > 1e-4 * np.maximum(np.abs(high), np.abs(low)) + 1e-6
            ).any():
                loaded.faults.append(("values", f"has a different {key} after the processors"))
        return loaded


def _rows_of_each_episode(path: Path) -> Counter[int]:
    return Counter(pl.read_parquet(path, columns=["episode_index"], glob=False).to_series())


def _batches(dataset: Any, rows: Sequence[int]) -> Iterator[Any]:
    from lerobot.utils.collate import lerobot_collate_fn
    from torch.utils.data import DataLoader

    yield from DataLoader(dataset, batch_size=_BATCH_SIZE, sampler=rows, collate_fn=lerobot_collate_fn)


def _items(dataset: Any, rows: Sequence[int]) -> Iterator[dict[str, Any]]:
    for batch in _batches(dataset, rows):
        yield from ({name: values[n] for name, values in batch.items()} for n in range(len(batch["task"])))


def _as_numpy(column: pa.ChunkedArray) -> Any:
    values = column.combine_chunks()
    if pa.types.is_primitive(values.type):
        return values.to_numpy(zero_copy_only=False)
    return values.flatten().to_numpy().reshape(len(values), -1)


def _loaded_language(item: Mapping[str, Any]) -> tuple[str | None, list[str]]:
    """Return the subtask and the narrations of a loaded step, as LeRobot's own recipes find them."""
    from lerobot.datasets.language_render import active_at

    subtask = active_at(float(item["timestamp"]), persistent=item.get(PERSISTENT) or [], style="subtask")
    return subtask and subtask["content"], sorted(row["content"] for row in item.get(EVENTS) or [])


def _expected_language(language: Language, step: int) -> tuple[str | None, list[str]]:
    """Return the subtask and the narrations that a step should have."""
    subtask = next((entry.text for entry in reversed(language.subtasks) if entry.frame <= step), None)
    return subtask, sorted(entry.text or "" for entry in language.narrations if entry.frame == step)
