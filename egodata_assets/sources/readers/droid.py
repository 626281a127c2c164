"""Reads a DROID episode's folder: `trajectory.h5` and a video per camera. Frame i is step i, as in DROID's loader."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import h5py
from av import VideoFrame

from egodata_assets.core.errors import some_of
from egodata_assets.core.records.streams import Reading
from egodata_assets.sources.readers.base import Dataset, Part, Reader, ReadError, files_under
from egodata_assets.sources.readers.droid_trajectory import is_droid, read_trajectory
from egodata_assets.sources.readers.hdf5_files import declared_names, open_hdf5, require_readable
from egodata_assets.sources.readers.steps import Steps, video_pictures

TRAJECTORY = "trajectory.h5"
_VIDEO = r"recordings/MP4/\d{7,9}\.mp4"  # by the camera's serial number
_FRAME_TIMES = r"recordings/MP4/\d{7,9}_timestamps\.json"
_WRIST_TYPE = 0


def list_episode(names: Collection[str], fetch: Callable[[str], Path]) -> Dataset:
    """List the folder as one episode: its trajectory, videos and frame timestamps."""
    files = (TRAJECTORY, *sorted(name for name in names if re.fullmatch(f"{_VIDEO}|{_FRAME_TIMES}", name)))
    return Dataset([Part("", files)], [])


def declares(folder: Path, **_: str) -> list[str]:
    """Return the name of every array and attribute in the trajectory, and of every other file."""
    with _open_trajectory(folder) as file:
        return [*declared_names(file), *(name for name in files_under(folder) if name != TRAJECTORY)]


def read(folder: Path, into: Path, *, part: str = "", folder_outcome: str = "") -> Reading:
    """Read the trajectory and its cameras, and record each camera's serial number."""
    with _open_trajectory(folder) as file:
        serials = _serials(file)
        reading = read_trajectory(file, into, folder_outcome, partial(_add_cameras, folder, file, serials))
    return reading.model_copy(
        update={"device": reading.device | {f"{label}_serial": serial for label, serial in serials.items()}}
    )


def frames(folder: Path, label: str, **_: str) -> Iterator[VideoFrame]:
    """Yield the frames of the camera with this label, such as `wrist` or `exterior_1`."""
    with _open_trajectory(folder) as file:
        serial = _serials(file)[label]
    return (frame for frame, _ in video_pictures(folder, _video_of(serial)))


@contextmanager
def _open_trajectory(folder: Path) -> Iterator[h5py.File]:
    with open_hdf5(folder / TRAJECTORY) as file:
        if not is_droid(file):
            raise ReadError(f"{TRAJECTORY} is not from DROID. Ingest it and each of its videos separately.")
        yield file


def _serials(file: h5py.File) -> dict[str, str]:
    """Return each camera's serial number by DROID's name for its role, which is the same on every robot."""
    types = {
        serial: require_readable(array)[0] for serial, array in sorted(file.get("observation/camera_type", {}).items())
    }
    wrists = [serial for serial, kind in types.items() if kind == _WRIST_TYPE]
    others = [serial for serial in types if serial not in wrists]
    return {f"exterior_{n}": serial for n, serial in enumerate(others, start=1)} | {
        f"wrist_{n}" if n > 1 else "wrist": serial for n, serial in enumerate(wrists, start=1)
    }


def _video_of(serial: str) -> str:
    return f"recordings/MP4/{serial}.mp4"


def _add_cameras(folder: Path, file: h5py.File, serials: dict[str, str], steps: Steps) -> None:
    present = {path.relative_to(folder).as_posix() for path in folder.glob("recordings/MP4/*.mp4")}
    if unknown_videos := sorted(present - {_video_of(serial) for serial in serials.values()}):
        raise ReadError(
            f"{TRAJECTORY} has no camera for {some_of(unknown_videos)}. Check that the files are of one episode."
        )
    for label, serial in serials.items():
        if _video_of(serial) in present:
            _check_frame_times(folder, file, serial, steps)
            # Published videos are often a frame short. DROID's loader pairs from the first, and stops with the video.
            pictures = video_pictures(folder, _video_of(serial))
            steps.add_camera(label, pictures, may_lack_last=True, sources=(_video_of(serial),))
        else:
            steps.mark_unread(label, f"declared, with no {_video_of(serial)}")
    for name in (name for name in files_under(folder) if re.fullmatch(_FRAME_TIMES, name) and name not in steps.used):
        steps.mark_unread(name, f"it has no video, or {TRAJECTORY} has no times to compare it with")


def _check_frame_times(folder: Path, file: h5py.File, serial: str, steps: Steps) -> None:
    """Raise if the frames' receive times differ from the steps'. Only some episodes have such times."""
    name, key = f"recordings/MP4/{serial}_timestamps.json", f"observation/timestamp/cameras/{serial}_frame_received"
    if not (folder / name).exists() or key not in file:
        return
    try:
        frame_times_ms = [int(time_ms) for time_ms in json.loads((folder / name).read_bytes())]
    except (ValueError, TypeError, OverflowError, RecursionError):
        raise ReadError(f"{name} is not a list of times. Copy it again, or remove it.") from None
    for step, (frame_ms, step_ms) in enumerate(
        zip(frame_times_ms, require_readable(file[key])[()].tolist(), strict=False)
    ):
        if frame_ms != step_ms:
            raise ReadError(
                f"{name} has frame {step} received at {frame_ms} ms, and {TRAJECTORY} at {step_ms} ms, "
                "so they cannot be paired. Export the video from its SVO again."
            )
    steps.used[name] = "the pairing of frames with steps"


READER = Reader(
    "droid",
    2,
    (),
    read,
    frames,
    program="teleop",
    takes_folder=True,
    takes_folder_outcome=True,
    marks_folder=lambda name, text: re.fullmatch(f"(.*/)?{_VIDEO}", name) is not None,
    marker_depth=3,
    list_parts=list_episode,
    declares=declares,
)
