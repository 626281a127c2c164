"""Works out what may link a capture and its episodes to others in a split."""

import json
import re
from collections.abc import Sequence
from itertools import combinations
from typing import Any

from egodata_assets import catalog
from egodata_assets.core.records.manifest import person_key
from egodata_assets.core.records.state import CaptureState, Episode
from egodata_assets.core.records.timeline import FINGERPRINTS

OF_EPISODES = ("task", "objects")
_LIST_KEYS = ("objects", "object_families", "object_family", "scenes")
_SOURCE_KEYS = ("parent", "source_capture", "view_of", "crop_of", "replay_of")
_CUT = re.compile(r"\.cut\d+$")


def link_columns(state: CaptureState) -> dict[str, Any]:
    """Return a capture's ids, and the columns under `LINKS`."""
    keys, provenance, overlaps = _manifest_keys(state), state.manifest.provenance, _overlaps(state.episodes)
    sources = [source for key in _SOURCE_KEYS for source in _split_list(keys.get(key, ""))]
    if provenance:
        sources += [*provenance.sources, *([provenance.counterfactual.of] if provenance.counterfactual else [])]
    return {
        "id": state.id,
        "public_id": state.public_id,
        "footage": state.footage,
        "prints": state.records.get(FINGERPRINTS),
        "keys": [
            {"key": key, "value": person_key(value)}
            for key, text in keys.items()
            if key not in OF_EPISODES
            for value in (_split_list(text) if key in _LIST_KEYS else [text])
        ],
        "sources": sources,
        "session": person_key(keys["session"]) if "session" in keys else None,
        "seed": keys.get("replay_seed") or (keys.get("seed") if state.manifest.engine else None),
        "environment": person_key(keys.get("environment", "")),
        "made_by": provenance and provenance.kind,
        "is_real": provenance.kind.is_real if provenance else not state.manifest.engine,
        "episode_links": [
            {"id": episode.id, "frames": episode.steps, "details": _details(episode, overlaps.get(episode.id, []))}
            for episode in state.episodes
        ],
    }


def _details(episode: Episode, overlaps: Sequence[str]) -> str:
    return json.dumps(
        {
            "task": [person_key(task) for task in (episode.task, *episode.later_tasks.values()) if task],
            "objects": [*map(person_key, episode.objects)],
            "has_task": bool(episode.task),
            "retries": episode.retries or None,
            "overlaps": overlaps,
        }
    )


def _manifest_keys(state: CaptureState) -> dict[str, str]:
    """Return the manifest's keys as text. A list of parents or scenes is treated like a comma-separated string."""
    lists = {
        key: ", ".join(str(item) for item in value if item is not None)
        for key, value in state.manifest.extra.items()
        if isinstance(value, list) and key in (*_LIST_KEYS, *_SOURCE_KEYS)
    }
    return {key: text for key, text in (lists | catalog.plain_keys(state)).items() if text.strip()}


def _split_list(text: str) -> list[str]:
    return [item.strip() for item in re.split("[,;]", text) if item.strip()]


def _overlaps(episodes: Sequence[Episode]) -> dict[str, list[str]]:
    """Return, by episode, the earlier ones that overlap it or that privacy cuts made from the same attempt."""
    overlapping: dict[str, list[str]] = {}
    spans = [
        (episode.id, episode.first_step, episode.first_step + episode.steps, _CUT.sub("", episode.id))
        for episode in episodes
    ]
    for (episode_id, first, end, attempt), (other, other_first, other_end, other_attempt) in combinations(spans, 2):
        if attempt == other_attempt or (first < other_end and other_first < end):
            overlapping.setdefault(other, []).append(episode_id)
    return overlapping
