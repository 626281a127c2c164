"""Gates on privacy. They never change a capture's verdict: they decide its privacy state."""

from collections.abc import Iterator, Sequence

from egodata_assets.capture.privacy.stage import Redaction
from egodata_assets.core.detectors.models import digest_if_here
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.checks import Check, Disposition, Family
from egodata_assets.core.records.privacy import SPEECH, Privacy, PrivacyDecision, Status
from egodata_assets.core.records.time import Interval, to_s

GATES = Gates[Redaction](Family.PRIVACY)
_WATCH = "Watch it with `egodata privacy preview {id} FOLDER`"
_REVIEW = "record that with `egodata privacy review {id} pass`."


def _reviews(redaction: Redaction) -> list[PrivacyDecision]:
    """Of these very clips."""
    return [d for d in redaction.decisions if d.action in ("pass", "fail") and d.clips == redaction.clips_digest]


def _passed_by(redaction: Redaction) -> str:
    reviews = _reviews(redaction)
    return " A review passed it as it is." if reviews and reviews[-1].action == "pass" else ""


@GATES.gate(Disposition.UNVERIFIED)
def privacy_detectors(redaction: Redaction) -> Iterator[Finding]:
    """A detector looked for each kind that the program asks for. If none could, approval needs a waiver."""
    for stream, kind, found in redaction.findings:
        if isinstance(found, str):
            message = f"Nothing looked for {kind} in {stream}, so it is not redacted: {found}, then `egodata run`."
            yield Finding(None, message, kind, stream=stream)
            continue
        result, model = found.result, f"{found.result.model.name} ({found.result.model.sha256[:8]})"
        total = redaction.timeline.take.signals[stream].stream.samples
        what = counted(len(result.intervals), "interval") if kind == SPEECH else f"{result.boxes:,} boxes"
        population = "all of its sound" if kind == SPEECH else f"{result.looked_at:,} of {counted(total, 'frame')}"
        message = f"{model} looked for {kind} in {stream}, which gave {what}."
        yield Finding(True, message, kind, None, stream, population, (found.location,))


@GATES.gate(
    Disposition.QUARANTINE, f"{_WATCH}, and use `egodata privacy hide` or `dismiss`. If it is harmless, {_REVIEW}"
)
def redaction_holds(redaction: Redaction) -> Iterator[Finding]:
    """The detector finds nothing in the clip's own pixels, on frames that it skipped. What it does find is hidden."""
    grid = redaction.view.result.grid
    for key, each in redaction.cameras.items():
        stream = redaction.timeline.take.exported_cameras[key].name
        for kind, recheck in each.rechecks.items():
            if isinstance(recheck, str):
                yield Finding(None, f"The clip of {stream} was not checked for {kind}: {recheck}.", kind, stream=stream)
                continue
            mended, left = (
                sorted({m.step for m in misses if m.kind == kind}) for misses in (each.mended, each.remaining)
            )
            message = f"The detector finds no {kind} on the checked frames of {stream}."
            if mended:
                message = (
                    f"The first pass missed {kind} on {counted(len(mended), 'checked frame')} of {stream}. Those are "
                    "now hidden, and frames that were not checked may have more."
                )
            if left:
                times = some_of(f"{to_s(grid.time_ns(n)):.2f} s" for n in left)
                message = f"{kind.capitalize()} can still be found in {stream} at {times}.{_passed_by(redaction)}"
            stretches = tuple(Interval(start_ns=grid.time_ns(n), end_ns=grid.time_ns(n + 1)) for n in left)
            population = f"{recheck.result.steps:,} of {counted(grid.steps, 'frame')}"
            passed = not left or bool(_passed_by(redaction))
            yield Finding(passed, message, len(left), 0, stream, population, (recheck.location,), stretches)


@GATES.gate(Disposition.QUARANTINE, f"{_WATCH}. Use `egodata privacy dismiss`, or if it is still of use, {_REVIEW}")
def hidden_share(redaction: Redaction) -> Iterator[Finding]:
    """Redaction hides no more than `max_hidden_share` of the picture, on average. With none set, it is reported."""
    limit = redaction.timeline.take.program.privacy.max_hidden_share
    for key, each in redaction.cameras.items():
        clip, stream = each.clip.result, redaction.timeline.take.exported_cameras[key].name
        if clip.redacted_frames or each.rechecks:
            is_past = limit is not None and clip.hidden_share > limit
            frames = f"{clip.redacted_frames:,} of its {counted(clip.frames, 'frame')}"
            message = f"Redaction hides {clip.hidden_share:.1%} of {stream}, on {frames}."
            message += _passed_by(redaction) if is_past else ""
            yield Finding(not is_past or bool(_passed_by(redaction)), message, clip.hidden_share, limit, stream)


@GATES.gate(Disposition.QUARANTINE, f"{_WATCH}, hide what it needs, and {_REVIEW}")
def human_review(redaction: Redaction) -> Iterator[Finding]:
    """A person has passed the clips of each capture in a sample of `review_share`, and has failed none."""
    share, reviews = redaction.timeline.take.program.privacy.review_share, _reviews(redaction)
    has_failed = any(each.action == "fail" for each in redaction.decisions)
    is_sampled = int(digest_of(redaction.timeline.take.footage)[:8], 16) < share * 16**8
    if reviews:
        passed = reviews[-1].action == "pass"
        yield Finding(passed, f"A review {'passed' if passed else 'failed'} it.", population=reviews[-1].population)
    elif has_failed or is_sampled:
        why = "A review failed an earlier clip" if has_failed else f"It is among the {share:.0%} of captures to review"
        yield Finding(False, f"{why}, and nobody has reviewed this one.")
    elif share:
        yield Finding(True, f"It is not among the {share:.0%} of captures to review.")


def privacy_of(redaction: Redaction | None, checks: Sequence[Check], is_asked: bool) -> Privacy:
    if redaction is None:
        reason = "It has no frames on the master clock, so nothing was looked at."
        return Privacy(status=Status.UNVERIFIED, reason=reason) if is_asked else Privacy(status=Status.NOT_ASKED)
    own = [check for check in checks if check.family is Family.PRIVACY]
    open_checks = [
        check for check in own if check.disposition is Disposition.UNVERIFIED and isinstance(check.observed, str)
    ]
    waivers = {each.kind: each.by for each in redaction.decisions if each.action == "waive" and each.kind}
    waived = {kind: by for kind, by in waivers.items() if any(check.observed == kind for check in open_checks)}
    unverified = [check for check in open_checks if check.observed not in waived]
    failed = [check for check in own if check.disposition is Disposition.QUARANTINE]
    status = Status.WAIVED if waived else Status.REDACTED if own else Status.NOT_ASKED
    # A missing model is noted, so that the capture is stale once there is one.
    lacking = {str(check.observed) for check in open_checks}
    models = {
        kind: digest_if_here(kind) or "" if isinstance(found, str) or kind in lacking else found.result.model.sha256
        for _, kind, found in redaction.findings
    }
    return Privacy(
        status=Status.NEEDS_REVIEW if failed else Status.UNVERIFIED if unverified else status,
        reason=next((check.explanation for check in (*failed, *unverified)), None),
        unverified=tuple(dict.fromkeys(str(check.observed) for check in unverified)),
        waived=waived,
        models=models,
        reviews=tuple(each.population or "" for each in _reviews(redaction) if each.action == "pass"),
        clips=redaction.clips_digest,
        decisions=len(redaction.history),
        cuts=tuple(redaction.intervals_to("cut")),
    )
