"""Which files make one take, where no manifest says: a recording, its chapters and its sidecars."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from egodata_assets.sources.readers import is_gcsv, is_umi, reader_for
from egodata_assets.sources.readers.sensor_tables import is_mps

# GX010007.MP4 is followed by GX020007.MP4, and on older cameras GOPR0007.MP4 by GP010007.MP4.
_CHAPTER = re.compile(r"(?:(?P<series>G[HXP])(?P<number>\d\d)|GOPR)(?P<take>\d{4})\.MP4", re.IGNORECASE)
_MPS_OUTPUTS = re.compile(r"(slam|trajectory|eye_gaze|hand_tracking)\w*")


@dataclass
class Recording:
    path: str
    chapters: list[str] = field(default_factory=list)  # those after the first
    sidecars: list[str] = field(default_factory=list)

    @property
    def paths(self) -> list[str]:
        return [self.path, *self.chapters, *self.sidecars]


def recordings_in(paths: Iterable[str]) -> list[Recording]:
    everything = sorted(paths)
    recordings = _with_chapters([path for path in everything if reader_for(path)])
    by_folder: dict[PurePosixPath, list[Recording]] = {}
    for recording in recordings:
        by_folder.setdefault(PurePosixPath(recording.path).parent, []).append(recording)
    logs: dict[PurePosixPath, list[str]] = {}
    for path in everything:
        if is_gcsv(path):
            logs.setdefault(PurePosixPath(path).parent, []).append(path)
        elif is_umi(path) and len(videos := by_folder.get(PurePosixPath(path).parent, [])) == 1:
            videos[0].sidecars.append(path)
        elif is_mps(path) and (owner := _aria_beside(PurePosixPath(path), by_folder)):
            owner.sidecars.append(path)
    for folder, names in logs.items():
        beside = by_folder.get(folder, [])
        for log in names:
            namesakes = [each for each in beside if PurePosixPath(each.path).stem == PurePosixPath(log).stem]
            if len(owners := namesakes or (beside if len(names) == 1 else [])) == 1:
                owners[0].sidecars.append(log)
    return recordings


def mps_takes_in(paths: Iterable[str]) -> dict[str, list[str]]:
    """MPS files that have no VRS, by the folder that holds one recording's."""
    takes: dict[str, list[str]] = {}
    for path in filter(is_mps, paths):
        folders = path.split("/")[:-1]
        if folders and _MPS_OUTPUTS.fullmatch(folders[-1]):
            folders.pop()
        takes.setdefault("/".join(folders), []).append(path)
    return takes


def _with_chapters(paths: list[str]) -> list[Recording]:
    """Only consecutive chapters join. After a missing one, the rest is a take of its own."""
    recordings, chapters = [], []
    for path in paths:
        if match := _CHAPTER.fullmatch(PurePosixPath(path).name):
            series = (str(PurePosixPath(path).parent), (match["series"] or "GP").upper(), match["take"])
            chapters.append((series, int(match["number"] or 0), path))
        else:
            recordings.append(Recording(path))
    previous = None
    for series, number, path in sorted(chapters):
        if previous == (series, number - 1):
            recordings[-1].chapters.append(path)
        else:
            recordings.append(Recording(path))
        previous = (series, number)
    return sorted(recordings, key=lambda recording: recording.path)


def _aria_beside(path: PurePosixPath, by_folder: dict[PurePosixPath, list[Recording]]) -> Recording | None:
    """MPS writes to `mps_NAME_vrs/`, and datasets keep it in `mps/` beside their one VRS."""
    for folder in path.parents:
        files = [each for each in by_folder.get(folder.parent, []) if each.path.lower().endswith(".vrs")]
        named = [each for each in files if folder.name == f"mps_{PurePosixPath(each.path).stem}_vrs"]
        if named or (folder.name == "mps" and len(files) == 1):
            return (named or files)[0]
    return None
