"""Reads a split back with Isaac-GR00T's own loader, from the checkout that EGODATA_GROOT names."""

import hashlib
import io
import runpy
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from egodata_assets.capture.streams.take import ACTION
from egodata_assets.core.media.containers import open_video
from egodata_assets.core.records.checks import Check
from egodata_assets.release.canonical import CanonicalEpisode
from egodata_assets.release.exports.base import Destination, Loaded, Reopened
from egodata_assets.release.exports.groot import CONFIG_PATH
from egodata_assets.release.exports.groot_config import ANNOTATION, SECTIONS, Modalities
from egodata_assets.release.exports.groot_poses import relative_actions
from egodata_assets.release.exports.groot_statistics import STATISTIC_NAMES
from egodata_assets.release.exports.lerobot import EPISODE_IDS_PATH
from egodata_assets.release.proofs import ISAAC, groot_checkout, loaders
from egodata_assets.release.proofs.loader_checks import ValidationContext


def run_proof(context: ValidationContext) -> list[Check]:
    """Return the checks of the `groot` export in Isaac-GR00T's loader."""
    sys.path.insert(0, str(groot_checkout()))
    sys.dont_write_bytecode = True  # leave the user's checkout untouched
    return loaders.prove_format(context, "groot", IsaacGrootLoader, ISAAC)


def _has_torchcodec(root: Path) -> bool:
    """Return whether torchcodec works here. It is the loader's only decoder, and needs FFmpeg's shared libraries."""
    try:
        import_module("torchcodec.decoders").VideoDecoder(next(root.glob("videos/*/*/*.mp4")))
    except (ImportError, RuntimeError, OSError):
        return False
    return True


def _frames_by_pyav(path: str, indices: Sequence[int], **_: Any) -> NDArray[Any]:
    with open_video(Path(path)) as container:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])[indices]


def _rewritten_by_training(root: Path, tag: Any) -> list[str]:
    """Run training's statistics step on a copy of the metadata, and return the files that it changes."""
    from gr00t.data import stats

    with tempfile.TemporaryDirectory() as scratch, redirect_stdout(io.StringIO()):
        copy = Path(scratch)
        shutil.copytree(root / "meta", copy / "meta", copy_function=shutil.copyfile)
        (copy / "meta").chmod(0o700)
        (copy / "data").symlink_to((root / "data").resolve())
        stats.generate_stats(copy)
        stats.generate_rel_stats(copy, tag)
        before, after = ({path.name: path.read_bytes() for path in folder.glob("meta/*")} for folder in (root, copy))
    return [f"meta/{name}" for name in sorted(after) if after[name] != before.get(name)]


class IsaacGrootLoader(Reopened):
    """A split, opened in Isaac-GR00T's `LeRobotEpisodeLoader`."""

    has_windows, has_picture_statistics = True, False
    columns = tuple(SECTIONS.values())

    def __init__(self, destination: Destination) -> None:
        from gr00t.data.dataset import lerobot_episode_loader as module

        shipped = runpy.run_path(str(destination.root / CONFIG_PATH))
        self._config, self._tag = shipped["config"], shipped["tag"]
        decoder = (
            "torchcodec"
            if _has_torchcodec(destination.root)
            else "PyAV in place of torchcodec, which finds no FFmpeg here"
        )
        if decoder != "torchcodec":
            module.get_frames_by_indices = _frames_by_pyav
        self._loader = module.LeRobotEpisodeLoader(destination.root, self._config)
        self._rewritten = _rewritten_by_training(destination.root, self._tag)
        self._destination, self._has_compared_relative = destination, False
        self._ids = pl.read_parquet(destination.root / EPISODE_IDS_PATH, glob=False)["id"]
        source = hashlib.sha256(Path(module.__file__).read_bytes()).hexdigest()
        self.loader = f"Isaac-GR00T with {decoder}; its loader's SHA-256 is {source[:12]}"
        self.episodes = len(self._loader)
        statistics = self._loader.get_dataset_statistics()
        self.statistics = {
            key: {
                name: np.concatenate([group[name] for group in statistics[section].values()])
                for name in STATISTIC_NAMES
            }
            for section, key in SECTIONS.items()
        }

    def load(self, canonical: CanonicalEpisode, steps: Sequence[int]) -> Loaded:
        """Read an episode back, and test its last action chunk and that training would keep the statistics."""
        from gr00t.data.dataset.sharded_single_step_dataset import extract_step_data

        rows, config = self._loader[canonical.episode.index], self._config
        values = {
            key: np.hstack([np.vstack(rows[f"{section}.{group}"]) for group in config[section].modality_keys])
            for section, key in SECTIONS.items()
        }
        pictures = {
            f"observation.images.{name}": [np.asarray(rows[f"video.{name}"].iloc[step]) for step in steps]
            for name in config["video"].modality_keys
        }
        loaded = Loaded(self._ids[canonical.episode.index], list(rows[f"language.{ANNOTATION}"]), values, pictures)
        if (last := len(rows) - len(config["action"].delta_indices)) >= 0:  # training starts no chunk after it
            chunk = np.hstack(list(extract_step_data(rows, last, config, self._tag).actions.values()))
            if not np.array_equal(chunk, canonical.columns[ACTION][last:]):
                loaded.faults.append(("windows", "has the wrong values in its last action chunk"))
        if not self._has_compared_relative and last >= 0:
            self._has_compared_relative = True
            loaded.faults += self._wrong_relative_actions(canonical)
        if self._rewritten and not canonical.episode.index:
            rewritten = " and ".join(self._rewritten)
            loaded.faults.append(("statistics", f"is in a split whose {rewritten} training would rewrite"))
        return loaded

    def _wrong_relative_actions(self, canonical: CanonicalEpisode) -> Iterator[tuple[str, str]]:
        """Yield a fault for each group that Isaac-GR00T makes relative in another way than its statistics assume."""
        from gr00t.data.stats import RelativeActionLoader

        modalities = Modalities.of(self._destination.layout, self._destination.program.export)
        for group in modalities.relative:
            loader = RelativeActionLoader(self._destination.root, self._tag, group)
            theirs = np.array(loader.load_relative_actions(canonical.episode.index))[:, -1]
            state, action = (canonical.columns[key][:, modalities.groups[key][group]] for key in SECTIONS.values())
            ours = relative_actions(state[: len(theirs)], action[modalities.horizon - 1 :], modalities.rotation)
            if not np.allclose(theirs, ours, rtol=1e-3, atol=1e-3):
                yield "statistics", f"has other relative actions of `{group}` than its statistics were computed from"
