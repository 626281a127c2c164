"""Prepares a whole take for people to watch. Cut stretches are black and silent, so that times are unchanged."""

import io
import wave
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from av import VideoFrame
from PIL import Image

from egodata_assets.analyzers.detectors.speech import RATE_HZ
from egodata_assets.capture import clips
from egodata_assets.capture.episodes.cutting import steps_outside
from egodata_assets.capture.privacy import sound
from egodata_assets.capture.privacy.findings import SOUND
from egodata_assets.core.arrays import runs_of
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake import Derived, Lake, RangedFile, Step, StoredFile
from egodata_assets.core.media.bitstreams import Header
from egodata_assets.core.media.h264 import encoder, read_frame
from egodata_assets.core.media.splice import Piece, Shard, codec_header, pieces_of, reencode
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.timeline import Clip, Codec, View

_VERSION, _WAVE = 1, "sound.wav"


def video_to_show(lake: Lake, state: CaptureState, camera: str) -> Path:
    """Return a camera's redacted clip as H.264 that any player can step through, black where privacy cut it."""
    return lake.payload(_shown_clip(lake, state, camera, ()), clips.VIDEO)


def stored_video(lake: Lake, state: CaptureState, camera: str, *, plays_av1: bool = True) -> StoredFile:
    """Return where the frames of `video_to_show` are in the lake for a browser, without downloading them."""
    playable: list[Codec] = ["h264", "av1"] if plays_av1 else ["h264"]
    return _shown_clip(lake, state, camera, playable).stored(clips.VIDEO)


def frame_to_show(lake: Lake, state: CaptureState, camera: str, time_ns: int, width: int) -> bytes:
    """Return a JPEG of the redacted frame at a time, or of the nearest one that privacy did not cut."""
    clip, grid = lake.pinned(state.records[camera], Clip), lake.pinned(state.records["view"], View).result.grid
    if not len(kept := np.flatnonzero(steps_outside(state.privacy.cuts, np.arange(grid.steps), grid))):
        raise EgodataError(f"All of {state.id} is cut for privacy.")
    step = int(kept[np.abs(kept - grid.first_step_from(time_ns)).argmin()])
    frame = read_frame(RangedFile(lake.store, clip.stored(clips.VIDEO)), clip.result.rate_hz, step)
    width = min(width, frame.width)
    picture = frame.reformat(width, max(round(width * frame.height / frame.width), 1), "rgb24", interpolation="AREA")
    Image.fromarray(picture.to_ndarray()).save(jpeg := io.BytesIO(), "JPEG", quality=85)
    return jpeg.getvalue()


def _shown_clip(lake: Lake, state: CaptureState, camera: str, playable: Collection[Codec]) -> Derived[Any]:
    """Return the clip, or a stored encoding of it if it has cuts, or is a copy in a codec that is not `playable`."""
    clip, grid = lake.pinned(state.records[camera], Clip), lake.pinned(state.records["view"], View).result.grid
    is_kept = steps_outside(state.privacy.cuts, np.arange(grid.steps), grid)
    if is_kept.all() and (not clip.result.copied or clip.result.codec in playable):
        return clip
    kept = [range(first, end) for first, end in runs_of(is_kept).tolist()]

    def write(into: Path) -> Record:
        with lake.new_folder() as scratch:
            longest_cut = max((end - first for first, end in runs_of(~is_kept).tolist()), default=1)
            black = _black(clip.result, longest_cut, scratch)
            shard = Shard(into / clips.VIDEO, clip.result.rate_hz, codec_header(black))
            try:
                for frames in kept:
                    shard.append(black, range(frames.start - shard.frames))
                    for piece in _pieces(lake.payload(clip, clips.VIDEO), clip.result, frames, shard.header, scratch):
                        shard.append(*piece)
                shard.append(black, range(grid.steps - shard.frames))
            finally:
                shard.close()
        return Record()

    step = Step("shown_clip", _VERSION, {"clip": clip.key}, [(frames.start, frames.stop) for frames in kept])
    return lake.derive(state.id, step, Record, write)


def sound_to_play(lake: Lake, state: CaptureState) -> Path | None:
    """Return the sound that a release would have, as a WAV file, or None if its program exports none."""
    return lake.payload(_played_sound(lake, state), _WAVE) if SOUND in state.records else None


def stored_sound(lake: Lake, state: CaptureState) -> StoredFile | None:
    """Return where the file of `sound_to_play` is in the lake, without downloading it."""
    return _played_sound(lake, state).stored(_WAVE) if SOUND in state.records else None


def _played_sound(lake: Lake, state: CaptureState) -> Derived[Record]:
    exported = lake.pinned(state.records[SOUND], sound.Sound)

    def write(into: Path) -> Record:
        with wave.open(str(into / _WAVE), "wb") as file:
            file.setparams((1, 2, RATE_HZ, 0, "NONE", ""))
            file.writeframes(np.load(lake.payload(exported, sound.SAMPLES)).astype("<i2").tobytes())
        return Record()

    return lake.derive(state.id, Step("played_sound", _VERSION, {"sound": exported.key}), Record, write)


def _black(like: Clip, frames: int, scratch: Path) -> Path:
    planes = np.full((like.height * 3 // 2, like.width), 128, np.uint8)
    planes[: like.height] = 16
    with encoder(path := scratch / "black.mp4", like.width, like.height, like.rate_hz, like.encoding) as write:
        for _ in range(frames):
            write(VideoFrame.from_ndarray(planes, format="yuv420p"))
    return path


def _pieces(video: Path, clip: Clip, frames: range, header: Header, scratch: Path) -> Iterator[Piece]:
    """Yield the pieces for these frames: copied packets, or a new encoding if another encoder wrote them."""
    if not clip.copied and codec_header(video) == header:
        yield from pieces_of(video, clip, frames, scratch).pieces
    else:
        yield reencode(video, clip, frames, scratch / "again.mp4")
