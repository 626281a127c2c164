"""Summarizes a robot dataset where it lies, without decoding its video."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from egodata_assets.capture.ingest import datasets
from egodata_assets.capture.ingest.discover import Arrival
from egodata_assets.core.records.streams import Unread
from egodata_assets.curation.merging.joints import spread_over
from egodata_assets.curation.merging.survey import Survey, survey_of_source
from egodata_assets.sources.readers import lerobot
from egodata_assets.sources.readers.base import ReadError, files_under
from egodata_assets.sources.readers.lerobot_meta import MALFORMED, Meta

_MAX_EPISODES = 100
MAX_DOWNLOAD_BYTES = 200 * 10**6  # from the Hub, for one look at a dataset. Its first episode comes on top


def by_dataset(arrivals: Sequence[Arrival]) -> dict[str, list[Arrival]]:
    """Return the episodes of each dataset, by its address. A lone episode in a file of its own is no dataset."""
    found: dict[str, list[Arrival]] = {}
    for arrival in arrivals:
        if location := arrival.dataset_location:
            found.setdefault(location, []).append(arrival)
    return {location: episodes for location, episodes in found.items() if episodes[1:] or episodes[0].suffix}


def summarize_dataset(location: str, arrivals: Sequence[Arrival]) -> dict[str, Any]:
    """Return a dataset's episodes, tasks, cameras, and each value's name and range, from a sample if it is large."""
    with tempfile.TemporaryDirectory() as downloads:
        survey = survey_of_source(datasets.default_name(location), _sample(arrivals), Path(downloads), _MAX_EPISODES)
        survey = replace(survey, episodes=len(arrivals))
        listed = _listed_tasks(survey, arrivals) if len(survey.sample) < survey.episodes else None
    rate_hz, is_assumed = survey.rate
    lengths = sorted(skimmed.reading.streams[0].samples for _, skimmed in survey.sample if skimmed.reading.streams)
    unread: dict[str, Unread] = {item.name: item for item in survey.sample[0][1].reading.unread}
    tasks = survey.tasks if listed is None else listed
    return {
        "dataset": survey.name,
        "source": location,
        "format": survey.device.get("format"),
        "robot_type": survey.robot_type,
        "license": arrivals[0].license,
        "commit": arrivals[0].repository.commit if arrivals[0].repository else None,
        "episodes": survey.episodes,
        "episodes_read": len(survey.sample),
        "rate_hz": rate_hz and float(rate_hz),
        "rate_is_assumed": is_assumed,
        "steps": {"least": lengths[0], "median": lengths[len(lengths) // 2], "most": lengths[-1]} if lengths else None,
        "tasks": [{"task": task, "episodes": count} for task, count in tasks.most_common()],
        "tasks_are_sampled": listed is None and len(survey.sample) < survey.episodes,
        "cameras": [
            {"name": name, "width": size and size[0], "height": size and size[1]}
            for name, size in survey.cameras.items()
        ],
        "features": {
            key: [
                {"name": name, "min": float(values.min()), "max": float(values.max()), "unit": unit}
                for name, values, unit in zip(joints.names, joints.rows.T, joints.units, strict=True)
            ]
            for key in survey.streams
            if (joints := survey.joints(key))
        },
        "unread": [item.model_dump(mode="json") for item in unread.values()],
        "faults": survey.faults,
    }


def _sample(arrivals: Sequence[Arrival]) -> list[Arrival]:
    """Choose the episodes to read. Of a LeRobot dataset on the Hub, only the first one's video is downloaded."""
    first, *others = spread_over(arrivals, _MAX_EPISODES)
    if first.repository and first.part and first.part.reader == lerobot.READER.name:
        others = [replace(a, files={n: e for n, e in a.files.items() if not n.endswith(".mp4")}) for a in others]
    return worth_downloading([first, *others])


def worth_downloading(arrivals: Sequence[Arrival]) -> list[Arrival]:
    """Return the first upload, all that are not on the Hub, and as many others as the limit on downloads allows."""
    chosen, fetched, size_bytes = list[Arrival](), set[str](), 0
    for arrival in arrivals:
        new = {e.key: e.size_bytes for e in arrival.files.values() if arrival.repository and e.key not in fetched}
        if not chosen or not new or size_bytes + sum(new.values()) <= MAX_DOWNLOAD_BYTES:
            size_bytes += sum(new.values()) if chosen else 0
            chosen.append(arrival)
            fetched.update(new)
    return chosen


def _listed_tasks(survey: Survey, arrivals: Sequence[Arrival]) -> Counter[str] | None:
    """Count the tasks of all episodes from LeRobot's table of them, or return None if there is no such table."""
    files, present = survey.sample[0][0], {arrival.suffix for arrival in arrivals}
    if files.reader is lerobot.READER:
        with suppress(ReadError, *MALFORMED), files.opened() as folder:
            episodes = Meta(files_under(folder), folder.joinpath).episodes()
            return Counter(t for e in episodes if f"#episode-{e.index:06d}" in present for t in set(e.tasks)) or None
    return None
