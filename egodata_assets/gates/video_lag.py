"""Gates on how late a camera's video is against a robot's joints, and against the main camera."""

from collections.abc import Iterator

from egodata_assets.capture.timeline.sync.lag_verdicts import against, correction, in_words, is_within, local_faults
from egodata_assets.capture.timeline.sync.video_lag import MeasuredLag
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.records.checks import Disposition, Family
from egodata_assets.core.records.lags import STATED_LAG
from egodata_assets.core.records.time import Interval, to_s
from egodata_assets.gates.findings import CUT_AROUND
from egodata_assets.gates.subjects import AlignedTake
from egodata_assets.sync.lag import Lag

GATES = Gates[AlignedTake](Family.SYNC, reads=["quality", "fingerprint"])
_UNMEASURED = "Use takes in which the cameras see brisk and uneven motion, or take it out of `required_checks`."


@GATES.gate(Disposition.QUARANTINE, _UNMEASURED)
def robot_video_lag(aligned: AlignedTake) -> Iterator[Finding]:
    """Each exported camera shows the robot's motion within `max_video_lag_ms` of when its joints report it."""
    yield from (_finding(aligned, lag) for lag in aligned.video_lags if not lag.whole.is_of_cameras)


@GATES.gate(Disposition.QUARANTINE, _UNMEASURED)
def camera_lag(aligned: AlignedTake) -> Iterator[Finding]:
    """Each other exported camera shows a motion within `max_video_lag_ms` of the main camera."""
    yield from (_finding(aligned, lag) for lag in aligned.video_lags if lag.whole.is_of_cameras)


@GATES.gate(Disposition.REPAIR)
def stated_video_lag(aligned: AlignedTake) -> Iterator[Finding]:
    """No `video_lag_ms` is stated. A stated lag is removed, and episodes lose the steps that a stream then lacks."""
    timeline = aligned.timeline
    if lags_ms := {name: round(ns / 10**6) for name, ns in timeline.removed_lags_ns.items() if ns}:
        lags = some_of(f"{lag_ms:+,} ms for {name}" for name, lag_ms in lags_ms.items())
        ends = zip(("first", "last"), timeline.margins_ns, strict=True)
        lost = " or ".join(f"the {end} {to_s(margin_ns):.2f} s" for end, margin_ns in ends if margin_ns)
        message = f"The stated lag was removed: {lags}." + f" No episode has {lost}." * bool(lost)
        yield Finding(False, message, {**lags_ms})
    elif aligned.video_lags:
        yield Finding(True, f"No `{STATED_LAG}` moves any stream.")


def _finding(aligned: AlignedTake, measured: MeasuredLag) -> Finding:
    whole, camera = measured.whole, aligned.timeline.streams[measured.whole.camera]
    passed, limit_ms = is_within(whole.lag_s, whole.sigma_s, whole.limit_s), round(whole.limit_s * 1000, 1)
    lag = None if whole.lag_s is None else Lag(whole.lag_s, whole.sigma_s or 0)
    stretches, advice = tuple[Interval, ...](), None
    if faults := local_faults(measured, int(camera.times_ns[0]), camera.end_ns):
        lag = max((lag for _, lag in faults), key=lambda lag: abs(lag.seconds))
        passed, stretches = False, tuple(stretch for stretch, _ in faults)
        advice = f"The lag changes during the take, so no one offset removes it. To keep the rest, {CUT_AROUND}"
    elif passed is False:
        option = correction(aligned.timeline.take.manifest.video_lag_ms, [each.whole for each in aligned.video_lags])
        advice = f"Remove it with `egodata amend {{id}} {option} --why TEXT`."
    if lag:
        where = f" from {some_of(map(str, stretches), 3)}" if stretches else ""
        message = f"{whole.camera} is {in_words(lag.seconds, lag.sigma_s)} against {against(whole)}{where}; "
        message += f"the limit is {limit_ms:g} ms." + " That is too near to tell." * (passed is None)
    else:
        message = f"The lag of {whole.camera} against {against(whole)} was not measured: {whole.why_not}."
    observed, population = round(lag.seconds * 1000, 1) if lag else None, counted(len(camera.rows), "frame")
    return Finding(
        passed, message, observed, limit_ms, whole.camera, population, camera.signal.evidence, stretches, advice=advice
    )
