"""Refuses a privacy decision that would change nothing, and says why.

Only a person's own earlier decision makes a new one idle. The same mark by another person is recorded, so that it
still holds if the first is taken back.
"""

from dataclasses import replace

import numpy as np

from egodata_assets.capture.annotations.reviews import is_same_person
from egodata_assets.capture.privacy.findings import is_dismissed
from egodata_assets.capture.privacy.marks import dismisses, standing_marks
from egodata_assets.capture.privacy.redaction import Redaction, boxes_of
from egodata_assets.capture.privacy.reviewed import extent_of, fails_against, reviews_of
from egodata_assets.core.errors import UsageError
from egodata_assets.core.lake import Derived
from egodata_assets.core.records.privacy import MARKS, SPEECH, PrivacyDecision
from egodata_assets.pipeline.run import CaptureRun
from egodata_assets.stages.clips import clips

_DONE = {"hide": "hidden", "mute": "muted", "cut": "cut"}


def refuse_if_idle(run: CaptureRun, new: PrivacyDecision) -> None:
    """Raise UsageError with the cause if a decision would leave the capture as it is."""
    redaction = run.result(clips)
    if redaction and new.footage == run.take.footage and (cause := _why_idle(run, redaction, new)):
        raise UsageError(f"Nothing was saved. {cause}")


def own_boxes_instead(run: CaptureRun, dismissal: PrivacyDecision) -> list[PrivacyDecision]:
    """Return the boxes of its author that a dismissal encloses, if no detector found anything there."""
    redaction = run.result(clips)
    if not redaction or dismissal.footage != run.take.footage or _has_findings(run, redaction, dismissal):
        return []
    return [mark for mark in _boxes_in(redaction, dismissal) if is_same_person(mark, dismissal)]


def _why_idle(run: CaptureRun, redaction: Redaction, new: PrivacyDecision) -> str | None:
    def says_the_same(old: PrivacyDecision) -> bool:
        about = ("action", "stream", "interval", "area", "kind", "footage", "clips")
        is_equal = all(getattr(old, name) == getattr(new, name) for name in about)
        return is_equal and extent_of(old) == extent_of(new) and is_same_person(old, new)

    log, fails = redaction.decisions, fails_against(redaction.history, redaction.clips_digest)
    if new.action == "mute" and not any(signal.kind == "audio" for signal in run.take.signals.values()):
        return "This capture has no sound to mute."
    if new.conceals:
        last_lift = max(
            (n for n, entry in enumerate(log) if (entry.action, entry.kind) == ("dismiss", MARKS)), default=0
        )
        return f"You have {_DONE[new.action]} just that already." if any(map(says_the_same, log[last_lift:])) else None
    if new.action == "waive" and any(map(says_the_same, log)):
        return "You have waived that already."
    if new.action == "fail" and any(says_the_same(fail) and new.why in ("fail", fail.why) for fail in fails):
        return "You have failed just that already."
    if new.action == "pass" and not new.overrules and not any(is_same_person(fail, new) for fail in fails):
        return "You have passed those frames already." if any(map(says_the_same, reviews_of(redaction))) else None
    if new.action != "dismiss" or new.kind == MARKS or _has_findings(run, redaction, new):
        return None
    if new.kind == SPEECH:
        return "No speech that a detector found lies wholly in that time. To undo a person's mute, take it back."
    if boxes := _boxes_in(redaction, new):
        return (
            f"No detector found anything there. It is a box that {boxes[0].by} drew: take back decision {boxes[0].id}."
        )
    return "No detector's finding has its centre in that box at that time, or it is dismissed already."


def _boxes_in(redaction: Redaction, dismissal: PrivacyDecision) -> list[PrivacyDecision]:
    of_marks = dismissal.model_copy(update={"kind": MARKS})
    return [mark for mark in standing_marks(redaction.decisions) if mark.action == "hide" and dismisses(of_marks, mark)]


def _has_findings(run: CaptureRun, redaction: Redaction, dismissal: PrivacyDecision) -> bool:
    """Return whether a dismissal reaches something that a detector found, and that is not dismissed yet."""
    if dismissal.kind == SPEECH:
        heard = (record.result for record in redaction.heard.values() if isinstance(record, Derived))
        return any(
            is_dismissed(span, SPEECH, [dismissal]) and not is_dismissed(span, SPEECH, redaction.decisions)
            for speech in heard
            for span, _ in speech.intervals
        )
    for key, camera in redaction.cameras.items():
        if dismissal.stream not in (None, (signal := run.take.exported_cameras[key]).name):
            continue
        before = redaction.masks(key, run.camera_rig.framing(signal))
        after = replace(before, decisions=[*before.decisions, dismissal])
        for kind, record in camera.findings.items():
            if isinstance(record, Derived) and record.result.boxes:
                boxes = boxes_of(run.lake, record)
                if len(after.of_findings(kind, *boxes)) < len(before.of_findings(kind, *boxes)):
                    return True
        misses = (*camera.mended, *camera.remaining)
        if any(after.are_dismissed(miss.kind, np.array([miss.step]), np.array([miss.area]))[0] for miss in misses):
            return True
    return False
