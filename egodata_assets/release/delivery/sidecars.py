"""Writes the files that all exports share: audio, and camera calibrations."""

from itertools import groupby
from pathlib import Path

from egodata_assets.capture.privacy import sound
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.calibration import ExportedCameras
from egodata_assets.core.records.release import Plan
from egodata_assets.core.records.timeline import View
from egodata_assets.release.footage import SoundFootage


def write_sound(lake: Lake, plan: Plan, into: Path) -> None:
    """Write SPLIT/EPISODE.wav for each episode with exported audio. It starts at the episode's first frame."""
    with_audio = sorted(
        (episode for episode in plan.episodes if plan.pinned[episode.capture].sound),
        key=lambda episode: episode.capture,
    )
    for capture, episodes in groupby(with_audio, lambda episode: plan.pinned[episode.capture]):
        record, grid = lake.pinned(str(capture.sound), sound.Sound), lake.pinned(capture.view, View).result.grid
        for episode in episodes:
            (into / episode.split).mkdir(parents=True, exist_ok=True)
            data = SoundFootage(lake, record, grid, episode.first_step).wav(range(episode.frames))
            (into / episode.split / f"{episode.id}.wav").write_bytes(data)
        lake.forget(record)


def write_calibrations(lake: Lake, plan: Plan, into: Path) -> None:
    """Write, for each capture with a camera, how its exported frames relate to the originals and to the world."""
    for capture in plan.captures:
        if cameras := lake.pinned(capture.view, View).result.cameras:
            into.mkdir(exist_ok=True)
            (into / f"{capture.public_id}.json").write_text(
                ExportedCameras(cameras=cameras).model_dump_json(indent=1) + "\n"
            )
