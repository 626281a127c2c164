"""The two ways to decode for analyzers. Both run in the reader's process, where a crash stops nothing else."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from egodata_assets.analyzers.base import Camera
from egodata_assets.analyzers.runner import CameraRunner, Job, Outcomes
from egodata_assets.capture.analysis.planning import Guess, frames_digest
from egodata_assets.core import progress
from egodata_assets.core.media.scaled_frames import ScaledFrameWriter, scaled_frames_name
from egodata_assets.core.records.streams import Reading
from egodata_assets.core.records.time import NS_PER_S
from egodata_assets.sources.readers import reader_named
from egodata_assets.sources.readers.frames import DecodedFrame, received_by
from egodata_assets.sources.readers.isolation import read_or_fault

_FRAMES_FOR_A_RATE = 6


def read_and_analyze(
    reader: str, files: Sequence[tuple[Path, Path]], options: Mapping[str, str], guess: Guess, scratch: Path
) -> tuple[list[Reading], Outcomes]:
    """Read a file, or a recording's chapters, each into its folder, and analyze the frames as they are decoded.

    The scaled frames of each camera that is likely to be exported are left in `scratch`.
    """
    cameras: dict[str, _LiveCamera] = {}
    readings: list[Reading] = []

    def receive(frame: DecodedFrame) -> None:
        if frame.label not in cameras:
            cameras[frame.label] = _LiveCamera(guess, scratch, is_first_camera=not cameras)
        cameras[frame.label].add(frame, chapter=len(readings))

    with received_by(receive):
        for path, into in files:
            readings.append(read_or_fault(reader_named(reader), path, into, options))
    return readings, {key: outcome for camera in cameras.values() for key, outcome in camera.finish().items()}


def analyze(
    reader: str,
    paths: Sequence[Path],
    options: Mapping[str, str],
    label: str,
    times_ns: Sequence[int | None],
    camera: Camera,
    jobs: Sequence[Job],
    scratch: Path,
) -> Outcomes:
    """Decode one camera of a file that was read before. `times_ns` has the time of each of its frames."""
    runner, clock, decode = CameraRunner(camera, jobs, scratch), _Clock(), reader_named(reader).frames
    assert decode
    if runner.is_idle:  # no analyzer could start
        return runner.finish()
    frames = ((n == 0, video) for path in paths for n, video in enumerate(decode(path, label, **options)))
    with progress.task(f"Analyzing: {', '.join(job.analyzer.name for job in jobs)}", len(times_ns)) as advance:
        for time_ns, (starts_file, video) in zip(times_ns, frames, strict=False):
            runner.add(video, clock.seconds_at(time_ns), starts_file)
            advance(1)
    return runner.finish()


@dataclass
class _Clock:
    """Turns a camera's stamps into seconds since its first frame."""

    _origin_ns: int | None = None
    _last_ns: int = 0

    def seconds_at(self, time_ns: int | None, after_ns: int | None = None) -> float:
        """`after_ns` starts a chapter, that long after the last frame. A frame with no stamp takes the last one's."""
        if time_ns is not None:
            if self._origin_ns is None or after_ns is not None:
                self._origin_ns = time_ns - (0 if self._origin_ns is None else self._last_ns + (after_ns or 0))
            self._last_ns = time_ns - self._origin_ns
        return self._last_ns / NS_PER_S


@dataclass
class _LiveCamera:
    """Keeps a camera's first frames until they show its rate, and then runs the jobs that are guessed for it."""

    guess: Guess
    scratch: Path
    is_first_camera: bool
    _waiting: list[tuple[DecodedFrame, int]] = field(default_factory=list)
    _runner: CameraRunner | None = None
    _clock: _Clock = field(default_factory=_Clock)
    _chapter: int = -1
    _period_ns: int = 0

    def add(self, frame: DecodedFrame, chapter: int) -> None:
        self._waiting.append((frame, chapter))
        if self._runner or len(self._waiting) == _FRAMES_FOR_A_RATE:
            self._flush()

    def finish(self) -> Outcomes:
        return self._flush().finish()

    def _flush(self) -> CameraRunner:
        if not self._runner:
            frames = [frame for frame, _ in self._waiting]
            try:
                camera, jobs = self.guess.plan(frames, self.is_first_camera)
            except Exception:  # the reader would blame the file. The exact plan meets the same error, and reports it.
                camera, jobs = Camera(frames[0].picture, 1, None, False, False), []
            digest = frames_digest(self.guess.frames_key, frames[0].label, camera.picture)
            name = camera.framing and scaled_frames_name(digest, camera.framing)
            scaled = ScaledFrameWriter(self.scratch / name, camera.framing) if camera.framing and name else None
            self._runner = CameraRunner(camera, jobs, self.scratch, scaled)
            self._period_ns = round(NS_PER_S / camera.rate_hz)
        for frame, chapter in self._waiting:
            starts_file, self._chapter = chapter != self._chapter, chapter
            time_s = self._clock.seconds_at(frame.time_ns, self._period_ns if starts_file else None)
            self._runner.add(frame.video, time_s, starts_file)
        self._waiting.clear()
        return self._runner
