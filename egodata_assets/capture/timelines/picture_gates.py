"""Gates on what the exported cameras show, from the numbers that were taken while they were decoded."""

from collections.abc import Iterator

import numpy as np

from egodata_assets.capture.signals.pictures import repeated_frames
from egodata_assets.capture.timelines.clocks import Placed
from egodata_assets.capture.timelines.gates import Aligned
from egodata_assets.capture.timelines.stretches import AGAIN, finding_of, stretches_of
from egodata_assets.core.errors import counted
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.records.checks import Disposition, Family

GATES = Gates[Aligned](Family.SIGNAL)


def _cameras(aligned: Aligned) -> list[Placed]:
    """Those that are exported."""
    found = (aligned.timeline.placed.get(camera.name) for camera in aligned.timeline.take.exported_cameras.values())
    return [camera for camera in found if camera and "change" in camera.signal.numeric_columns]


def _lenses(aligned: Aligned) -> list[Placed]:
    return [camera for camera in _cameras(aligned) if aligned.timeline.take.has_lens(camera.signal)]


@GATES.gate(Disposition.REPEAT, AGAIN)
def frozen_picture(aligned: Aligned) -> Iterator[Finding]:
    """A real camera's picture does not stop dead for `frozen_s`. A scene at rest is not frozen."""
    for camera in _lenses(aligned):
        limit = aligned.measured.program.thresholds.frozen_s
        stretches = stretches_of(camera, repeated_frames(camera.signal)[camera.rows], limit)
        yield finding_of(camera, stretches, "the picture is frozen", "never freezes", limit)


@GATES.gate(Disposition.REPAIR)
def repeated_pictures(aligned: Aligned) -> Iterator[Finding]:
    """No frame of a real camera repeats the one before in the midst of motion. One that does is masked."""
    for camera in _lenses(aligned):
        repeated = repeated_frames(camera.signal)[camera.rows]
        fault = f"{counted(int(repeated.sum()), 'frame')} that repeat the one before are masked,"
        yield finding_of(camera, stretches_of(camera, repeated), fault, "repeats no frame", 0, int(repeated.sum()))


@GATES.gate(Disposition.REPEAT, f"Uncover the lens or add light. {AGAIN}")
def covered_lens(aligned: Aligned) -> Iterator[Finding]:
    """The picture is not all below `dark_level`, of 255, for `bad_picture_s`. A game's is not dark throughout."""
    for camera in _cameras(aligned):
        limits = aligned.measured.program.thresholds
        dark = camera.column("brightest") < limits.dark_level
        stretches = (
            stretches_of(camera, dark, limits.bad_picture_s)
            if aligned.timeline.take.has_lens(camera.signal) or dark.all()
            else []
        )
        yield finding_of(camera, stretches, "the picture is black", "is not black for long", limits.bad_picture_s)


@GATES.gate(Disposition.REPEAT, f"Lower the exposure. {AGAIN}")
def exposure(aligned: Aligned) -> Iterator[Finding]:
    """No more than `max_clipped_share` of a real camera's picture is pure white for `bad_picture_s`."""
    for camera in _lenses(aligned):
        limits, clipped = aligned.measured.program.thresholds, camera.column("clipped")
        stretches = stretches_of(camera, clipped > limits.max_clipped_share, limits.bad_picture_s)
        yield finding_of(
            camera,
            stretches,
            "the picture is washed out",
            "is not washed out for long",
            limits.max_clipped_share,
            round(float(clipped.max()), 3),
        )


@GATES.gate(Disposition.REPEAT, f"Clean or focus the lens. {AGAIN}")
def blur(aligned: Aligned) -> Iterator[Finding]:
    """Sharpness, from 0 to 1, is not below `min_sharpness` for `bad_picture_s`. With no threshold, it is unverified."""
    for camera in _cameras(aligned):
        limits, sharpness = aligned.measured.program.thresholds, camera.column("sharpness")
        median = round(float(np.median(sharpness)), 3)
        if limits.min_sharpness is None:
            yield Finding(
                None,
                f"The median sharpness is {median}, and the program sets no `min_sharpness`.",
                median,
                None,
                camera.signal.name,
            )
        else:
            stretches = stretches_of(camera, sharpness < limits.min_sharpness, limits.bad_picture_s)
            yield finding_of(
                camera, stretches, "the picture is blurred", "is not blurred for long", limits.min_sharpness, median
            )


@GATES.gate(Disposition.REPAIR)
def constant_size(aligned: Aligned) -> Iterator[Finding]:
    """Every frame has the same size. If not, each is fitted to the export by itself."""
    for camera in _cameras(aligned):
        sizes = np.column_stack([camera.column("width"), camera.column("height")]).astype(int)
        other = (sizes != sizes[0]).any(axis=1)
        fault = "the size is {}×{}, not {}×{},".format(*sizes[other.argmax()], *sizes[0])
        yield finding_of(camera, stretches_of(camera, other), fault, "keeps one size", 0, int(other.sum()))
