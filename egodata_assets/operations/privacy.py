"""Records a person's decisions on what a capture's clips hide."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from egodata_assets.capture.privacy.masks import area_of
from egodata_assets.capture.privacy.review import Reviewer
from egodata_assets.core.decisions import require_author
from egodata_assets.core.errors import EgodataError, UsageError, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.privacy import MARKS, SPEECH, Area, PrivacyDecision
from egodata_assets.core.records.time import Interval
from egodata_assets.operations.processing import Process, stale_among
from egodata_assets.pipeline import cross_program, handoff
from egodata_assets.pipeline.run import CaptureRun, user_programs
from egodata_assets.release import versions
from egodata_assets.release.versions import Release
from egodata_assets.review import effects


def preview(lake: Lake, capture: str, folder: Path, program: str | None = None) -> list[Path]:
    """Write a capture's redacted clips into a folder, for a person to watch."""
    try:
        return handoff.preview(lake, user_programs(), capture, folder, program)
    except handoff.RefusedError as error:
        raise EgodataError(f"{capture} has no preview: {error}") from None


@dataclass(frozen=True)
class PrivacyReview:
    """One person's decisions on one capture. With `program`, they are on the clips that this other program exports."""

    lake: Lake
    capture: str
    by: str
    why: str | None
    process: Process
    program: str | None = None

    def judge(
        self, passes: bool, watched: Sequence[Interval] = (), overrules: Sequence[str] = ()
    ) -> Sequence[PrivacyDecision]:
        """Pass or fail the clips as they were seen. After a pass, return the earlier fails that still hold."""
        if passes and stale_among(self.lake, [self.capture]):
            raise EgodataError(
                f"The clips of {self.capture} may be about to change. Run `egodata run`, and watch them again."
            )
        reviewer = self._reviewer(self.why or ("pass" if passes else "fail"))
        if overrules:
            require_author("Overruling", self.by, self.why)
        reviewer.judge(passes, watched, overrules)
        fails = reviewer.fails() if passes else []
        self.process([self.capture])
        return fails

    def waive(self, kind: str) -> None:
        """Let the capture be released although nothing looked for this kind of thing in it."""
        self.process(stale_among(self.lake, [self.capture]))
        self._reviewer(self.why or "").waive(kind)
        self.process([self.capture])

    def mark(
        self,
        action: str,
        interval: Interval | None = None,
        camera: str | None = None,
        box: str | None = None,
        kind: str | None = None,
    ) -> None:
        """Hide, mute or cut something, or dismiss a finding. `box` is LEFT,TOP,RIGHT,BOTTOM in the preview's pixels."""
        self.process(stale_among(self.lake, [self.capture]))
        run = CaptureRun(self.lake, user_programs(), self.capture)
        is_checked = action == "dismiss" and not self.program
        reviewer = self._reviewer(self.why or "", partial(effects.refuse_if_idle, run) if is_checked else None)
        is_of_a_picture = action == "hide" or (action == "dismiss" and kind != SPEECH)
        is_of_all_marks = kind == MARKS and not (camera or box)
        stream, area = self._locate(camera, box) if is_of_a_picture and not is_of_all_marks else (None, None)
        reviewer.mark(action, interval, stream, area, kind)
        self.process([self.capture])

    def _reviewer(self, why: str, check: Callable[[PrivacyDecision], None] | None = None) -> Reviewer:
        lake, capture = self.lake, self.capture
        state = cross_program.verdict(lake, user_programs(), capture, self.program).state if self.program else None
        return Reviewer(lake, capture, self.by, why, state, check)

    def _locate(self, camera: str | None, box: str | None) -> tuple[str, Area | None]:
        """Return the camera's stream, and the box in the original's pixels, so that it outlasts a new export size."""
        programs = user_programs()
        run = CaptureRun(self.lake, programs, self.capture, programs.get(self.program) if self.program else None)
        cameras = {key.rpartition(".")[2]: stream for key, stream in run.take.exported_cameras.items()}
        name = camera or (next(iter(cameras)) if len(cameras) == 1 else None)
        if name not in cameras:
            raise UsageError(f"Name a camera with --camera. {self.capture} exports {some_of(cameras, 20) or 'none'}.")
        if not box:
            return cameras[name].name, None
        framing = run.camera_rig.framing(cameras[name])
        try:
            left, top, right, bottom = (float(edge) for edge in box.split(","))
        except ValueError:
            left = top = right = bottom = 0
        is_inside = 0 <= left < right <= framing.width and 0 <= top < bottom <= framing.height
        if not is_inside or not (area := area_of(framing, (left, top, right, bottom))):
            raise UsageError(
                f"--box {box!r} must be LEFT,TOP,RIGHT,BOTTOM within the clip's {framing.width}×{framing.height}."
            )
        return cameras[name].name, area


def releases_showing(lake: Lake, capture: str) -> list[Release]:
    """Return the versions that have a capture and are not recalled."""
    releases = (versions.load(lake, name) for name in versions.names(lake))
    return [release for release in releases if capture in release.record.result.plan.pinned and not release.recalls]
