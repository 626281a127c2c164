"""Writes statistics as Isaac-GR00T caches them. Its training would rewrite stale ones inside the release."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from egodata_assets.core.errors import EgodataError
from egodata_assets.release.exports import statistics
from egodata_assets.release.exports.groot_config import Modalities
from egodata_assets.release.exports.groot_poses import relative_actions
from egodata_assets.release.exports.statistics import Statistics

STATISTIC_NAMES = ("mean", "std", "min", "max", "q01", "q99")  # its loader slices every entry, so no other is allowed
FINGERPRINTS = "__fingerprints__"

type StateAndAction = tuple[NDArray[Any], NDArray[Any]]


def feature_statistics(features: Mapping[str, Mapping[str, Any]], fitted: Mapping[str, Statistics]) -> dict[str, Any]:
    """Return `stats.json`. It has only the float features, since training deletes any other entry."""
    floats = {key: feature for key, feature in features.items() if "float" in feature["dtype"]}
    fingerprints = {
        key: _fingerprint(feature=key, dtype=feature["dtype"], shape=feature["shape"])
        for key, feature in floats.items()
    }
    return {key: {name: fitted[key][name] for name in STATISTIC_NAMES} for key in floats} | {FINGERPRINTS: fingerprints}


def relative_statistics(modalities: Modalities, groups: Mapping[str, Sequence[StateAndAction]]) -> bytes:
    """Return `relative_stats.json`, byte for byte as training writes it back on every start."""
    horizon, by_group = modalities.horizon, {}
    for group, episodes in groups.items():
        if not (long_enough := [(state, action) for state, action in episodes if len(state) >= horizon]):
            raise EgodataError(f"No stretch of train has {horizon} valid steps. Lower `export.groot.action_horizon`.")
        # A chunk starts at each step that has a whole horizon after it.
        states = np.vstack([state[: len(state) - horizon + 1] for state, _ in long_enough])
        targets = (
            np.vstack([action[n : len(action) - horizon + 1 + n] for _, action in long_enough]) for n in range(horizon)
        )
        by_offset = [
            statistics.value_statistics(relative_actions(states, rows, modalities.rotation)) for rows in targets
        ]
        by_group[group] = {name: [step[name] for step in by_offset] for name in STATISTIC_NAMES}
    # These repeat what `modality_config.py` says of a relative group.
    windows = {"action_delta_indices": list(range(horizon)), "state_delta_indices": [0], "state_key": None}
    fingerprints = {
        group: _fingerprint(
            action_key=group, embodiment_tag=modalities.tag, **windows, **modalities.action_config(group)
        )
        for group in groups
    }
    return json.dumps(by_group | {FINGERPRINTS: fingerprints}, indent=4).encode()


def _fingerprint(**inputs: Any) -> str:
    return f"sha256:{hashlib.sha256(json.dumps(inputs, sort_keys=True, separators=(',', ':')).encode()).hexdigest()}"
