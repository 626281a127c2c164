"""A split in Isaac-GR00T's own loader, from the checkout that EGODATA_GROOT names."""

import hashlib
import runpy
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import numpy as np
import polars as pl

from egodata_assets.capture.signals.take import ACTION
from egodata_assets.core.records.checks import Check
from egodata_assets.release.canonical import CanonicalEpisode
from egodata_assets.release.exports.base import Destination, Loaded, Reopened
from egodata_assets.release.exports.groot import CONFIG_PATH, FIGURES
from egodata_assets.release.exports.groot_config import ANNOTATION, SECTIONS
from egodata_assets.release.exports.lerobot import EPISODE_IDS_PATH
from egodata_assets.release.proofs import ISAAC, groot_checkout, loaders
from egodata_assets.release.proofs.trial import Exhibit


def examine(exhibit: Exhibit) -> list[Check]:
    sys.path.insert(0, str(groot_checkout()))
    sys.dont_write_bytecode = True  # into someone's checkout
    return loaders.examine(exhibit, "groot", InIsaacGroot, ISAAC)


def _video_backend(root: Path) -> str:
    """Its default needs FFmpeg's shared libraries. Its other one gives blue first."""
    try:
        import_module("torchcodec.decoders").VideoDecoder(next(root.glob("videos/*/*/*.mp4")))
    except (ImportError, RuntimeError, OSError):
        return "opencv"
    return "torchcodec"


class InIsaacGroot(Reopened):
    has_windows = True
    columns = tuple(SECTIONS.values())

    def __init__(self, to: Destination) -> None:
        from gr00t.data.dataset import lerobot_episode_loader as module

        shipped = runpy.run_path(str(to.root / CONFIG_PATH))
        self._config, self._tag = shipped["config"], shipped["tag"]
        backend = _video_backend(to.root)
        self._loader = module.LeRobotEpisodeLoader(to.root, self._config, video_backend=backend)
        self._as_rgb = slice(None, None, -1 if backend == "opencv" else 1)
        self._ids = pl.read_parquet(to.root / EPISODE_IDS_PATH, glob=False)["id"]
        source = hashlib.sha256(Path(module.__file__).read_bytes()).hexdigest()
        self.loader, self.episodes = (
            f"Isaac-GR00T with {backend}; its loader's SHA-256 is {source[:12]}",
            len(self._loader),
        )
        figures = self._loader.get_dataset_statistics()
        self.statistics = {
            key: {name: np.concatenate([group[name] for group in figures[section].values()]) for name in FIGURES}
            for section, key in SECTIONS.items()
        } | {key: self._loader.stats[key] for key in to.layout.cameras}

    def load(self, canonical: CanonicalEpisode, steps: Sequence[int]) -> Loaded:
        from gr00t.data.dataset.sharded_single_step_dataset import extract_step_data

        rows, config = self._loader[canonical.episode.index], self._config
        values = {
            key: np.hstack([np.vstack(rows[f"{section}.{group}"]) for group in config[section].modality_keys])
            for section, key in SECTIONS.items()
        }
        pictures = {
            f"observation.images.{name}": [
                np.asarray(rows[f"video.{name}"].iloc[step])[..., self._as_rgb] for step in steps
            ]
            for name in config["video"].modality_keys
        }
        loaded = Loaded(self._ids[canonical.episode.index], list(rows[f"language.{ANNOTATION}"]), values, pictures)
        if (last := len(rows) - len(config["action"].delta_indices)) >= 0:  # training starts no chunk after it
            chunk = np.hstack(list(extract_step_data(rows, last, config, self._tag).actions.values()))
            if not np.array_equal(chunk, canonical.columns[ACTION][last:]):
                loaded.faults.append(("windows", "has a last chunk of actions that is not its own"))
        return loaded
