"""Gates on redaction. They never change a capture's verdict: they decide its privacy state."""

from collections.abc import Iterator

from egodata_assets.capture.privacy.redaction import Redaction
from egodata_assets.capture.privacy.reviewed import passed_note
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.models.registry import NoModelError
from egodata_assets.core.records.checks import Disposition, Family
from egodata_assets.core.records.privacy import SPEECH
from egodata_assets.core.records.time import Interval, to_s
from egodata_assets.gates.privacy_review import RECORD_REVIEW, WATCH

GATES = Gates[Redaction](Family.PRIVACY)


@GATES.gate(Disposition.UNVERIFIED)
def privacy_detectors(redaction: Redaction) -> Iterator[Finding]:
    """A detector searched for each kind that the program asks for. If none could, approval needs a waiver."""
    for stream, kind, detections in redaction.findings:
        if isinstance(detections, NoModelError):
            message = f"Nothing looked for {kind} in {stream}, so it is not redacted: {detections}, then `egodata run`."
            yield Finding(None, message, kind, stream=stream)
            continue
        result, model = detections.result, f"{detections.result.model.name} ({detections.result.model.sha256[:8]})"
        total = redaction.timeline.take.signals[stream].stream.samples
        what = counted(len(result.intervals), "interval") if kind == SPEECH else f"{result.boxes:,} boxes"
        population = "all of its sound" if kind == SPEECH else f"{result.looked_at:,} of {counted(total, 'frame')}"
        message = f"{model} looked for {kind} in {stream}, which gave {what}."
        yield Finding(True, message, kind, None, stream, population, (detections.location,))


@GATES.gate(
    Disposition.QUARANTINE, f"{WATCH}, and use `egodata privacy hide` or `dismiss`. If it is harmless, {RECORD_REVIEW}"
)
def redaction_holds(redaction: Redaction) -> Iterator[Finding]:
    """The detector finds nothing on clip frames that it first skipped. A find is hidden, and reviewed if certain."""
    grid = redaction.view.result.grid
    for key, camera in redaction.cameras.items():
        stream = redaction.timeline.take.exported_cameras[key].name
        for kind, recheck in camera.rechecks.items():
            if isinstance(recheck, NoModelError):
                yield Finding(None, f"The clip of {stream} was not checked for {kind}: {recheck}.", kind, stream=stream)
                continue
            newly_hidden, sure, left = (
                sorted({miss.step for miss in misses if miss.kind == kind})
                for misses in (camera.mended, camera.sure_misses, camera.remaining)
            )
            doubted = left or sure
            times = some_of(f"{to_s(grid.time_ns(step)):.2f} s" for step in doubted)
            message = f"The detector finds no {kind} on the checked frames of {stream}."
            if left:
                message = f"{kind.capitalize()} can still be found in {stream} at {times}.{passed_note(redaction)}"
            elif sure:
                message = (
                    f"The first pass missed {kind} in {stream} at {times}. Those are now hidden, but frames that "
                    f"were not checked may have more.{passed_note(redaction)}"
                )
            elif newly_hidden:
                message = (
                    f"What may be {kind} on {counted(len(newly_hidden), 'checked frame')} of {stream} is hidden too."
                )
            stretches = tuple(Interval(start_ns=grid.time_ns(n), end_ns=grid.time_ns(n + 1)) for n in doubted)
            population = f"{recheck.result.steps:,} of {counted(grid.steps, 'frame')}"
            passed = not doubted or bool(passed_note(redaction))
            yield Finding(passed, message, len(doubted), 0, stream, population, (recheck.location,), stretches)


@GATES.gate(
    Disposition.QUARANTINE, f"{WATCH}. Use `egodata privacy dismiss`, or if it is still of use, {RECORD_REVIEW}"
)
def hidden_share(redaction: Redaction) -> Iterator[Finding]:
    """Redaction hides no more than `max_hidden_share` of the picture, on average. With none set, it is reported."""
    limit = redaction.timeline.take.program.privacy.max_hidden_share
    for key, camera in redaction.cameras.items():
        clip, stream = camera.clip.result, redaction.timeline.take.exported_cameras[key].name
        if clip.redacted_frames or camera.rechecks:
            is_past = limit is not None and clip.hidden_share > limit
            frames = f"{clip.redacted_frames:,} of its {counted(clip.frames, 'frame')}"
            message = f"Redaction hides {clip.hidden_share:.1%} of {stream}, on {frames}."
            message += passed_note(redaction) if is_past else ""
            yield Finding(not is_past or bool(passed_note(redaction)), message, clip.hidden_share, limit, stream)
