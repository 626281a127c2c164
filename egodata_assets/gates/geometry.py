"""Gates on calibrations, transforms and mounts. They report nothing for a take that has none."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np

from egodata_assets.capture.streams.poses import rotations_in
from egodata_assets.capture.timeline.geometry import slip
from egodata_assets.capture.timeline.geometry.camera_rig import FIELD_OF_VIEW, CalibratedCamera, frames_of
from egodata_assets.capture.timeline.stretches import stretches_of
from egodata_assets.capture.timeline.sync.comparison import Comparison
from egodata_assets.core.errors import BadDataError, counted, some_of
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.geometry import lenses
from egodata_assets.core.geometry.framing import Framing, apply_affine
from egodata_assets.core.geometry.rotations import UNIT_TOLERANCE, Numbers, rotation_errors
from egodata_assets.core.geometry.transforms import is_right_handed
from egodata_assets.core.records.checks import Disposition, Family
from egodata_assets.core.records.time import Interval, to_ns, to_s
from egodata_assets.gates.findings import CUT_AROUND, finding_of
from egodata_assets.gates.subjects import AlignedTake

GATES = Gates[AlignedTake](Family.GEOMETRY, reads=["motion"])
_AMEND = "Correct the manifest with `egodata amend {id}`, or correct the file and ingest it again with `--id {id}`."
_AGREE_M, _AGREE_DEG = 0.02, 2
_RECORDED_AT = "recorded_at"


def _summary(faults: list[str], fine: str, observed: float | None = None, limit: float | None = None) -> Finding:
    return Finding(
        not faults, some_of(faults, 3, " ") or fine, len(faults) if observed is None else observed, limit or 0
    )


def _rest_of_take(aligned: AlignedTake, start_ns: int) -> tuple[Interval, ...]:
    """Return the stretch from this time to the end of the take, or none if the time is not inside the take."""
    lead = aligned.timeline.lead
    return (Interval(start_ns=start_ns, end_ns=lead.end_ns),) if lead and 0 < start_ns < lead.end_ns else ()


@GATES.gate(Disposition.QUARANTINE, _AMEND)
def calibration_read(aligned: AlignedTake) -> Iterator[Finding]:
    """Each calibration is complete and in a known format, and each transform's name identifies its two frames."""
    camera_rig = aligned.camera_rig
    for why in camera_rig.unusable:
        yield Finding(None, f"{why} That calibration is not used.")
    if camera_rig.faults or camera_rig.cameras or camera_rig.fixed:
        cameras = (
            f"{name} is `{camera.given.lens.model}`, from {camera.format}"
            for name, camera in camera_rig.cameras.items()
        )
        yield _summary(
            camera_rig.faults, f"{some_of([*cameras, counted(len(camera_rig.fixed), 'transform')], 6, '; ')}."
        )


@GATES.gate(Disposition.QUARANTINE, f"Look for a flipped axis, or declare the frame under `geometry.axes`. {_AMEND}")
def no_reflections(aligned: AlignedTake) -> Iterator[Finding]:
    """A transform mirrors space if, and only if, it joins a frame that is declared left-handed to one that is not."""
    axes, faults = aligned.timeline.take.manifest.geometry.axes, []
    for fixed in aligned.camera_rig.fixed:
        transform = fixed.transform
        into, out_of = (is_right_handed(axes.get(frame, "FLU")) for frame in (transform.into, transform.out_of))
        if (np.linalg.det(transform.rotation) < 0) != (into != out_of):
            what = (
                "is a reflection"
                if into == out_of
                else "is no reflection, though only one of its frames is left-handed"
            )
            faults.append(f"{transform.name} in {fixed.where} {what}.")
    if aligned.camera_rig.fixed:
        yield _summary(faults, "Every transform keeps its frames' handedness.")


@GATES.gate(Disposition.QUARANTINE, f"Check the transform's unit. {_AMEND}")
def transform_scale(aligned: AlignedTake) -> Iterator[Finding]:
    """No transform scales, and a camera is within `max_lever_m` of its device and IMU."""
    limit, faults, take = aligned.measured.program.thresholds.max_lever_m, [], aligned.timeline.take
    worn = {
        "device",
        "camera",
        "imu",
        *(name for name, signal in take.signals.items() if signal.kind in ("imu", "gyro")),
    }
    for fixed in aligned.camera_rig.fixed:
        transform, frames = fixed.transform, {fixed.transform.into, fixed.transform.out_of}
        scale = max(np.linalg.svd(transform.rotation)[1], key=lambda value: abs(value - 1))
        is_lever = fixed.is_within_a_rig or (frames & worn and frames <= {*worn, *take.cameras})
        if abs(scale - 1) > UNIT_TOLERANCE:
            faults.append(f"{transform.name} in {fixed.where} scales by {scale:.4g}.")
        elif is_lever and (length_m := np.linalg.norm(transform.translation)) > limit:
            faults.append(f"{transform.name} in {fixed.where} is {length_m:.4g} m long, and the limit is {limit:g} m.")
    if aligned.camera_rig.fixed:
        yield _summary(faults, "No transform scales, and none within a rig is too long.")


@GATES.gate(
    Disposition.QUARANTINE, f"Two chains of transforms contradict each other: keep the one that is right. {_AMEND}"
)
def transforms_agree(aligned: AlignedTake) -> Iterator[Finding]:
    """Where two chains of fixed transforms join the same frames, they agree to within 2 cm and 2°."""
    faults = []
    for number, fixed in enumerate(aligned.camera_rig.fixed):
        transform = fixed.transform
        with suppress(BadDataError):  # nothing joined them before
            other = aligned.camera_rig.frames(first=number).between(transform.into, transform.out_of)
            apart_m, apart_deg = (
                np.linalg.norm(transform.translation - other.translation),
                slip.degrees_between(transform.rotation, other.rotation),
            )
            if apart_m > _AGREE_M or apart_deg > _AGREE_DEG:
                faults.append(
                    f"{transform.name} in {fixed.where} is {apart_m:.3f} m and {apart_deg:.1f}° from what others give."
                )
    if aligned.camera_rig.fixed:
        yield _summary(faults, "No two chains disagree.")


@GATES.gate(Disposition.QUARANTINE, f"Check which fields are the rotation, or {CUT_AROUND}")
def unit_rotations(aligned: AlignedTake) -> Iterator[Finding]:
    """Each quaternion of a transform, or of a pose that the program uses, has a length within 1% of 1."""
    for name, (convention, flaw) in aligned.camera_rig.bad_rotations.items():
        message = f"{name} is no rotation: as {convention} it is {flaw:.1%} off."
        yield Finding(False, message, round(flaw, 4), UNIT_TOLERANCE)
    take = aligned.timeline.take
    used = {signal.name for signal, _ in aligned.measured.requests()}
    for signal in (s for s in take.signals.values() if s.name in used or (take.has_chains and frames_of(take, s))):
        stream, stated = aligned.timeline.streams.get(signal.name), signal.stated and signal.stated.rotation
        if not stream or signal.tick_hz or not (signal.kind == "pose" or stated):
            continue
        rotations = rotations_in(signal, signal.numeric_columns)
        if stated and not any(
            len(declared.fields) == len(stated.fields) and declared.convention == stated.convention
            for declared in rotations
        ):
            yield Finding(False, f"{signal.file.path} lacks a field of its `rotation`, {some_of(stated.fields)}.")
        for rotation in rotations:
            rows = np.column_stack([stream.column(name) for name in rotation.fields])
            flaws, finite = np.zeros(len(rows)), (np.abs(rows) < 1e12).all(axis=1)
            flaws[finite] = rotation_errors(rows[finite], rotation.convention)
            stretches, fault = (
                stretches_of(stream, flaws > UNIT_TOLERANCE),
                f"{some_of(rotation.fields, 4)} is no rotation",
            )
            yield finding_of(
                stream, stretches, fault, "has valid rotations", UNIT_TOLERANCE, round(float(flaws.max()), 4)
            )


@GATES.gate(Disposition.QUARANTINE, f"Calibrate it again, or {CUT_AROUND}")
def calibration_holds(aligned: AlignedTake) -> Iterator[Finding]:
    """A calibration is for the take's device, mount, session and time. A remount voids it, and any stated transform."""
    manifest = aligned.timeline.take.manifest
    from_files = [calibrated for calibrated in aligned.camera_rig.cameras.values() if calibrated.stated.path]
    for camera in aligned.camera_rig.cameras.values():
        yield _validity_finding(aligned, camera)
    remounts = [event for event in manifest.events if "remount" in event.kind.lower().replace("-", "")]
    if remounts and (from_files or manifest.geometry.transforms):
        at_ns = min(to_ns(event.at_s or 0) for event in remounts)
        lead, ended = (
            aligned.timeline.lead,
            some_of(calibrated.where for calibrated in from_files) or "the manifest's transforms",
        )
        if not lead or at_ns < lead.end_ns:
            when = f"at {to_s(at_ns):g} s" if at_ns else "in this take"
            yield Finding(
                False, f"A remount {when} ends {ended}.", to_s(at_ns), stretches=_rest_of_take(aligned, at_ns)
            )


def _validity_finding(aligned: AlignedTake, camera: CalibratedCamera) -> Finding:
    manifest, stated, name = aligned.timeline.take.manifest, camera.stated, camera.camera.name
    bound = {key: value for key in ("device", "mount", "session") if (value := getattr(stated, key))}
    given = manifest.plain()
    faults = [
        f"is for the {k} {v!r}, not {given[k]!r}" for k, v in bound.items() if given.get(k, v).lower() != v.lower()
    ]
    unknown = [key for key in bound if key not in given]
    if stated.valid_from or stated.valid_until:
        try:
            began = _in_utc(datetime.fromisoformat(given.get(_RECORDED_AT, "")))
            lead = aligned.timeline.lead
            ended = began + timedelta(seconds=to_s(lead.timing.duration_ns) if lead else 0)
            if stated.valid_from and began < _in_utc(stated.valid_from):
                faults.append(f"holds from {stated.valid_from.isoformat()}, after the take began")
            if stated.valid_until and ended > _in_utc(stated.valid_until):
                faults.append(f"expired at {stated.valid_until.isoformat()}, before the take ended")
        except (ValueError, OverflowError):
            unknown.append(f"{_RECORDED_AT}, as in 2026-03-01T10:00Z")
    if faults:
        return Finding(False, f"{camera.where} {', and '.join(faults)}.", len(faults), 0, name)
    if unknown:
        return Finding(
            None, f"Cannot tell whether {camera.where} applies: the take has no {', '.join(unknown)}.", stream=name
        )
    if camera.format == FIELD_OF_VIEW:
        return Finding(None, f"The lens of {name} is an ideal one, from {FIELD_OF_VIEW}.", stream=name)
    if stated.path and not (bound or stated.valid_from or stated.valid_until):
        return Finding(None, f"Nothing says which device, mount, session or time {camera.where} is for.", stream=name)
    return Finding(
        True, f"{camera.where} {'is for this take' if stated.path else 'has its own calibration'}.", 0, 0, name
    )


def _in_utc(time: datetime) -> datetime:
    return time if time.tzinfo else time.replace(tzinfo=UTC)


@GATES.gate(
    Disposition.QUARANTINE,
    "Calibrate at this size. If the frames are a scaled region of the calibrated image, give its `calibration` "
    "`scaled_from: [left, top, width, height]`. If it was made on the rotated frames, give it `upright: true`.",
)
def calibration_size(aligned: AlignedTake) -> Iterator[Finding]:
    """Intrinsics are for the size of the camera's frames. They are scaled only if the manifest says how.

    An embedded calibration for another size is left out, and is unverified.
    """
    for name, camera in aligned.camera_rig.cameras.items():
        if picture := camera.camera.stream.picture:
            given, actual = f"{camera.given.lens.width}×{camera.given.lens.height}", f"{picture.width}×{picture.height}"
            how = "as the manifest relates them" if camera.lens and given != actual else ""
            message = f"{camera.where} is for {given}, and {name} is {actual}{how and f', {how}'}."
            if camera.lens or camera.stated.model_fields_set:
                yield Finding(camera.lens is not None, message, given, actual, name)
            else:  # an embedded calibration; `exportable` fails if the program needs it
                yield Finding(None, f"{message} It is not used or exported.", given, actual, name)


@GATES.gate(Disposition.QUARANTINE, f"Calibrate it again. {_AMEND}")
def reprojection(aligned: AlignedTake) -> Iterator[Finding]:
    """Each reference point projects to within `reprojection_px` of its pixel, and the stated error is no larger."""
    limit = aligned.measured.program.thresholds.reprojection_px
    for name, camera in aligned.camera_rig.cameras.items():
        stated_px = camera.stated.error_px if camera.given.error_px is None else camera.given.error_px
        if stated_px is not None and stated_px > limit:
            yield Finding(False, f"{camera.where} gives its own error as {stated_px:.2f} px.", stated_px, limit, name)
        elif not camera.stated.points or not camera.lens:
            yield Finding(
                None, f"The calibration of {name} was not tested: it has no reference points.", stated_px, limit, name
            )
        else:
            try:
                errors_px = np.nan_to_num(_errors_px(aligned, camera), nan=np.inf)
            except BadDataError as error:
                yield Finding(False, str(error), stream=name)
                continue
            worst = float(errors_px.max())
            lands = f"lands {worst:.2f} px from its pixel" if np.isfinite(worst) else "is out of the lens's sight"
            message = f"Of {name}'s reference points the worst, number {errors_px.argmax() + 1}, {lands}."
            observed = round(worst, 3) if np.isfinite(worst) else None
            yield Finding(worst <= limit, message, observed, limit, name, counted(len(errors_px), "point"))


def _errors_px(aligned: AlignedTake, camera: CalibratedCamera) -> Numbers:
    frames, picture = aligned.camera_rig.frames(), camera.camera.stream.picture
    assert camera.lens and picture
    upright = Framing(picture, *picture.upright_size)
    points = np.array([frames.between(camera.frame, p.frame).apply(np.array(p.position)) for p in camera.stated.points])
    pixels = lenses.project(camera.lens, points)
    pixels = apply_affine(upright.to_upright, pixels) if camera.stated.upright else pixels
    return np.asarray(np.linalg.norm(pixels - [point.pixel for point in camera.stated.points], axis=1))


@GATES.gate(Disposition.QUARANTINE, f"Tighten the mount and calibrate it again, or {CUT_AROUND}")
def mount_slip(aligned: AlignedTake) -> Iterator[Finding]:
    """A camera rotates less than `slip_deg` against its gyro or calibration. A `fixed` one moves under `slip_share`."""
    limits = aligned.measured.program.thresholds
    for comparison in aligned.timeline.comparisons:
        if windows := [window for window in comparison.fit.windows if window.turn]:
            slipped = slip.slip_against_gyro(windows)
            if slipped and slipped.size > limits.slip_deg:
                message = f"{comparison.reference} turns by {slipped.size:.0f}° or more against {comparison.stream}"
                message += f", some time after {to_s(slipped.from_ns):.1f} s. Its mount may have slipped."
                stretches = _rest_of_take(aligned, slipped.from_ns)
                yield Finding(
                    False, message, round(slipped.size, 1), limits.slip_deg, comparison.reference, stretches=stretches
                )
            elif (apart := _from_calibration_deg(aligned, comparison, slip.axes_of(windows))) is not None:
                message = f"The axes of {comparison.stream} are {apart:.1f}° from where the calibration has them."
                yield Finding(apart <= limits.slip_deg, message, round(apart, 1), limits.slip_deg, comparison.reference)
            elif slipped:
                message = f"{comparison.reference} keeps its angle to {comparison.stream}."
                yield Finding(True, message, round(slipped.size, 1), limits.slip_deg, comparison.reference)
    for name, camera in aligned.timeline.streams.items():
        if camera.signal.stated and camera.signal.stated.fixed and "shift_x" in camera.signal.numeric_columns:
            if not (slipped := slip.slip_against_scene(camera, limits.slip_share)):
                yield Finding(
                    None, f"Too little of {name}'s picture can be tracked to tell whether it moved.", stream=name
                )
                continue
            stretches = _rest_of_take(aligned, slipped.from_ns) if slipped.size > limits.slip_share else ()
            when = f", from {to_s(slipped.from_ns):.2f} s" if slipped.size > limits.slip_share else ""
            message = f"{name} is fixed, and its picture has moved by {slipped.size:.1%} of its width{when}."
            yield Finding(not when, message, round(slipped.size, 4), limits.slip_share, name, stretches=stretches)


def _from_calibration_deg(aligned: AlignedTake, comparison: Comparison, measured: Numbers | None) -> float | None:
    camera_rig, signals = aligned.camera_rig, aligned.timeline.take.signals
    camera, gyro = signals[comparison.reference], signals[comparison.stream]
    for frame in (gyro.stream.frame, gyro.name) if measured is not None and gyro.kind != "pose" else ():
        with suppress(BadDataError):  # they are not joined
            calibrated = camera_rig.frames().between(camera_rig.frame_of(camera), frame or gyro.name).rotation
            return slip.degrees_between(np.asarray(measured), calibrated)
    return None
