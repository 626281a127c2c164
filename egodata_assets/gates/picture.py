"""Gates on what the exported cameras show, from measurements taken while decoding."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from egodata_assets.capture.pictures.still_runs import StillVerdict
from egodata_assets.capture.pictures.true_rate import count_new_pictures
from egodata_assets.capture.timeline.clocks import AlignedStream
from egodata_assets.capture.timeline.stretches import stretches_of
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.records.checks import Disposition, Family
from egodata_assets.gates.findings import AGAIN, finding_of
from egodata_assets.gates.subjects import AlignedTake

GATES = Gates[AlignedTake](Family.SIGNAL, reads=["quality", "fingerprint"])
_MIN_MOVING_FRAMES, _STRAY_REPEATS = 15, 4


def _cameras(aligned: AlignedTake) -> list[AlignedStream]:
    """Return the exported cameras that are aligned and have frame measurements."""
    streams = (aligned.timeline.streams.get(camera.name) for camera in aligned.timeline.take.exported_cameras.values())
    return [camera for camera in streams if camera and "change" in camera.signal.numeric_columns]


def _real_cameras(aligned: AlignedTake) -> list[AlignedStream]:
    return [camera for camera in _cameras(aligned) if aligned.timeline.take.has_lens(camera.signal)]


@GATES.gate(Disposition.REPEAT, AGAIN, version=2)
def frozen_picture(aligned: AlignedTake) -> Iterator[Finding]:
    """A real camera's picture does not stand still for `frozen_s` while the scene moves.

    If a freeze cannot be told from a scene at rest, it is unverified.
    """
    for camera in _real_cameras(aligned):
        faults, limit = aligned.picture_faults(camera), aligned.measured.program.thresholds.frozen_s
        if faults.frozen.any() or not faults.in_doubt.any():
            motion = f", while there is motion in {some_of(faults.moving)}," if faults.moving else ""
            stretches = stretches_of(camera, faults.frozen)
            yield finding_of(camera, stretches, f"the picture is frozen{motion}", "never freezes", limit)
        else:
            finding = finding_of(
                camera, stretches_of(camera, faults.in_doubt), "the picture does not change", "", limit
            )
            message = f"{finding.message} Either the scene is still or the camera froze: no sensor tells which."
            yield replace(finding, passed=None, message=message, stretches=())


@GATES.gate(Disposition.REPAIR, version=2)
def repeated_pictures(aligned: AlignedTake) -> Iterator[Finding]:
    """No frame of a real camera repeats the one before during motion. One that does is masked."""
    for camera in _real_cameras(aligned):
        repeated = aligned.picture_faults(camera).repeated
        fault = f"{counted(int(repeated.sum()), 'frame')} that repeat the one before are masked,"
        fine = "has no stray repeats in fast motion"
        yield finding_of(camera, stretches_of(camera, repeated), fault, fine, 0, int(repeated.sum()))


@GATES.gate(Disposition.REPEAT, "Check the camera's frame rate, exposure time and connection, and record it again.")
def true_rate(aligned: AlignedTake) -> Iterator[Finding]:
    """A real camera gives new pictures at the `rate_hz` that the program requests, less `rate_tolerance`.

    It is measured where the scene moves enough to tell, and only reported if no rate is requested.
    """
    limits = aligned.measured.program.thresholds
    requests = {signal.name: request for signal, request in aligned.measured.requests()}
    for camera in _real_cameras(aligned):
        name, footage = camera.signal.name, aligned.footage[camera.signal.name]
        count = count_new_pictures(footage.frames, footage.flags(footage.stills_judged(StillVerdict.FROZEN)))
        requested = float(rate) if (rate := requests[name].rate_hz) else None
        frames_hz = camera.timing.rate_apart_from_gaps_hz(limits.gap_s)
        if not frames_hz or count.frames < _MIN_MOVING_FRAMES:
            message = f"The true rate of {name} was not measured: too few of its frames show clear motion."
            yield Finding(None, message, None, requested, name)
            continue
        true_hz = frames_hz * count.new / count.frames
        # A few repeats say nothing about the rate, and a low frame rate is reported by `effective_rate`.
        repeats = count.frames - count.new > _STRAY_REPEATS
        is_short = repeats and requested and true_hz < min(requested, frames_hz) * (1 - limits.rate_tolerance)
        message = f"Where the scene moves, {name} gives {true_hz:.1f} new pictures a second at {frames_hz:.1f} fps"
        message += f", and {requested:g} Hz was requested." if is_short else "."
        population = f"{counted(count.frames, 'frame')} with clear motion"
        yield Finding(not is_short, message, round(true_hz, 1), requested, name, population, camera.signal.evidence)


@GATES.gate(Disposition.REPEAT, f"Uncover the lens or add light. {AGAIN}", version=2)
def covered_lens(aligned: AlignedTake) -> Iterator[Finding]:
    """The picture is not blank, or darker than `dark_level` (of 255) all over, for `bad_picture_s`.

    A game fails only if its whole video is dark.
    """
    for camera in _cameras(aligned):
        faults, limit = aligned.picture_faults(camera), aligned.measured.program.thresholds.bad_picture_s
        fault = "the picture is black" if faults.dark[faults.covered].any() else "the picture is blank"
        yield finding_of(camera, stretches_of(camera, faults.covered), fault, "is not black for long", limit)


@GATES.gate(Disposition.REPEAT, f"Lower the exposure. {AGAIN}")
def exposure(aligned: AlignedTake) -> Iterator[Finding]:
    """No more than `max_clipped_share` of a real camera's picture is pure white for `bad_picture_s`."""
    for camera in _real_cameras(aligned):
        limits, clipped = aligned.measured.program.thresholds, camera.column("clipped")
        stretches = stretches_of(camera, aligned.picture_faults(camera).washed_out)
        yield finding_of(
            camera,
            stretches,
            "the picture is washed out",
            "is not washed out for long",
            limits.max_clipped_share,
            round(float(clipped.max()), 3),
        )


@GATES.gate(Disposition.REPEAT, f"Clean or focus the lens. {AGAIN}", version=2)
def blur(aligned: AlignedTake) -> Iterator[Finding]:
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
            stretches = stretches_of(camera, aligned.picture_faults(camera).blurred)
            yield finding_of(
                camera, stretches, "the picture is blurred", "is not blurred for long", limits.min_sharpness, median
            )


@GATES.gate(Disposition.REPAIR)
def constant_size(aligned: AlignedTake) -> Iterator[Finding]:
    """Every frame has the same size. If not, each is fitted to the export by itself."""
    for camera in _cameras(aligned):
        sizes = np.column_stack([camera.column("width"), camera.column("height")]).astype(int)
        other = (sizes != sizes[0]).any(axis=1)
        fault = "the size is {}×{}, not {}×{},".format(*sizes[other.argmax()], *sizes[0])
        yield finding_of(camera, stretches_of(camera, other), fault, "keeps one size", 0, int(other.sum()))
