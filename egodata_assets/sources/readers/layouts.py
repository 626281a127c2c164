"""Groups files into takes when there is no manifest: a recording with its chapters and sidecars."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from egodata_assets.sources.readers import hand_tables, is_gcsv, is_umi, reader_for
from egodata_assets.sources.readers.sensor_tables import is_mps

# GX010007.MP4 is followed by GX020007.MP4, and on older cameras GOPR0007.MP4 by GP010007.MP4.
_CHAPTER = re.compile(r"(?:(?P<series>G[HXP])(?P<number>\d\d)|GOPR)(?P<take>\d{4})\.MP4", re.IGNORECASE)
_MPS_OUTPUTS = re.compile(r"(slam|trajectory|eye_gaze|hand_tracking)\w*")


@dataclass
class Recording:
    """The files of one take: its main file, any later GoPro chapters, and its sidecars."""

    path: str
    chapters: list[str] = field(default_factory=list)  # the chapters after `path`
    sidecars: list[str] = field(default_factory=list)

    @property
    def paths(self) -> list[str]:
        """Return all of the take's files, the main one first."""
        return [self.path, *self.chapters, *self.sidecars]


def recordings_in(paths: Iterable[str]) -> list[Recording]:
    """Group paths into recordings. A sidecar joins one only if it can belong to no other."""
    sorted_paths = sorted(paths)
    recordings = _join_chapters([path for path in sorted_paths if reader_for(path)])
    by_folder: dict[PurePosixPath, list[Recording]] = {}
    for recording in recordings:
        by_folder.setdefault(PurePosixPath(recording.path).parent, []).append(recording)
    imu_logs: dict[PurePosixPath, list[str]] = {}
    for path in sorted_paths:
        if is_gcsv(path):
            imu_logs.setdefault(PurePosixPath(path).parent, []).append(path)
        elif is_umi(path) and len(videos := by_folder.get(PurePosixPath(path).parent, [])) == 1:
            videos[0].sidecars.append(path)
        elif is_mps(path) and (owner := _vrs_for_mps_file(PurePosixPath(path), by_folder)):
            owner.sidecars.append(path)
        elif (stem := hand_tables.video_stem(path)) is not None:
            beside = by_folder.get(PurePosixPath(path).parent, [])
            if len(named := [video for video in beside if stem in ("", PurePosixPath(video.path).stem)]) == 1:
                named[0].sidecars.append(path)
    for folder, names in imu_logs.items():
        in_folder = by_folder.get(folder, [])
        for log in names:
            same_stem = [
                candidate for candidate in in_folder if PurePosixPath(candidate.path).stem == PurePosixPath(log).stem
            ]
            if len(owners := same_stem or (in_folder if len(names) == 1 else [])) == 1:
                owners[0].sidecars.append(log)
    return recordings


def mps_takes_in(paths: Iterable[str]) -> dict[str, list[str]]:
    """Group Aria MPS files into takes by their recording's folder, for use when there is no VRS file."""
    takes: dict[str, list[str]] = {}
    for path in filter(is_mps, paths):
        folders = path.split("/")[:-1]
        if folders and _MPS_OUTPUTS.fullmatch(folders[-1]):
            folders.pop()
        takes.setdefault("/".join(folders), []).append(path)
    return takes


def _join_chapters(paths: list[str]) -> list[Recording]:
    """Make a recording of each path, joining consecutive GoPro chapters. A missing chapter starts a new take."""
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


def _vrs_for_mps_file(path: PurePosixPath, by_folder: dict[PurePosixPath, list[Recording]]) -> Recording | None:
    """Return the VRS recording that an MPS file belongs to, if any.

    MPS writes to `mps_NAME_vrs/`. Published datasets use `mps/` beside their only VRS file.
    """
    for folder in path.parents:
        vrs_files = [
            recording for recording in by_folder.get(folder.parent, []) if recording.path.lower().endswith(".vrs")
        ]
        named = [recording for recording in vrs_files if folder.name == f"mps_{PurePosixPath(recording.path).stem}_vrs"]
        if named or (folder.name == "mps" and len(vrs_files) == 1):
            return (named or vrs_files)[0]
    return None
