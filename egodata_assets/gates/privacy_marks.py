"""The gate on whether what people hid, muted or cut still covers the same frames."""

from collections.abc import Iterator, Sequence

from egodata_assets.capture import ledger
from egodata_assets.capture.ingest.custody import files_at
from egodata_assets.capture.privacy.marks import standing_marks
from egodata_assets.capture.privacy.redaction import Redaction
from egodata_assets.capture.privacy.reviewed import passed_note
from egodata_assets.capture.timeline.sync.maps import clock_maps
from egodata_assets.core.errors import counted
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.records.checks import Disposition, Family
from egodata_assets.core.records.custody import Revision
from egodata_assets.core.records.privacy import PrivacyDecision
from egodata_assets.core.records.state import CaptureState, StreamSummary
from egodata_assets.core.records.timeline import ClockMap
from egodata_assets.gates.privacy_review import RECORD_REVIEW, WATCH

GATES = Gates[Redaction](Family.PRIVACY)
_MAX_SHIFT_S = 0.002  # far less than a frame, but more than the noise of measuring a clock again


@GATES.gate(Disposition.QUARANTINE, f"{WATCH}, correct the marks, and {RECORD_REVIEW}")
def marks_in_place(redaction: Redaction) -> Iterator[Finding]:
    """Each privacy mark was made on the current files and clocks, or the clips were reviewed since."""
    dismissals = [decision for decision in redaction.decisions if decision.action == "dismiss" and decision.interval]
    has_one_camera = len(redaction.timeline.take.cameras) == 1  # then hiding all of it means the same in any footage
    marks = [*standing_marks(redaction.decisions), *dismissals]
    marks = [mark for mark in marks if mark.interval or mark.area or not has_one_camera]
    if not marks:
        return
    states = redaction.lake.history(ledger.states(redaction.capture), CaptureState)
    revisions = redaction.lake.history(ledger.revisions(redaction.capture), Revision)
    clocks = {clock.stream: clock for clock in clock_maps(redaction.timeline, ())}
    moved = [mark for mark in marks if _may_have_moved(mark, redaction, states, revisions, clocks)]
    if not moved:
        yield Finding(True, f"Each of {counted(len(marks), 'mark')} is on the footage that it was made on.", 0, 0)
        return
    message = (
        f"Its recording or its clock has changed since people made {counted(len(moved), 'mark')}, so those may no "
        f"longer cover what they were meant to.{passed_note(redaction)}"
    )
    stretches = tuple(mark.interval for mark in moved if mark.interval)
    yield Finding(bool(passed_note(redaction)), message, len(moved), 0, stretches=stretches)


def _may_have_moved(
    mark: PrivacyDecision,
    redaction: Redaction,
    states: Sequence[CaptureState],
    revisions: Sequence[Revision],
    clocks: dict[str, ClockMap],
) -> bool:
    take = redaction.timeline.take
    seen = [state for state in states if state.footage == mark.footage and state.at <= mark.at]
    if mark.footage != take.footage or not seen:
        return mark.footage != take.footage
    then, clocks_then = seen[-1], {clock.stream: clock for clock in seen[-1].clocks}

    if mark.interval and then.manifest.engine != take.manifest.engine:
        return True

    def footage(stream: StreamSummary, revision: Revision) -> object:
        """Identify a stream's footage. Its rate counts too, since a manifest sets the rate of a folder of images."""
        hashes = [checksum.sha256 for _, checksum in sorted(files_at(stream.file, revision.files).items())]
        return hashes, (stream.samples, round(stream.rate_hz or 0, 3)) if mark.interval else None

    # A stream is known by its bytes and not by its name, so that renaming one moves nothing.
    before = [
        (footage(stream, revisions[then.revision - 1]), clocks_then.get(stream.name))
        for stream in then.streams
        if _is_marked(mark, stream.kind == "audio", bool(stream.width))
        if mark.stream in (None, stream.name)
    ]
    is_renamed = mark.stream not in take.signals
    now = [
        (footage(stream, revisions[-1]), clocks.get(stream.name))
        for stream in (signal.summary() for signal in take.signals.values())
        if _is_marked(mark, stream.kind == "audio", bool(stream.width))
        if is_renamed or mark.stream == stream.name
    ]
    # A box goes with one camera, which must still be there. A mute or a cut also covers a stream that is new.
    wanted, among = (before, now) if mark.stream else (now, before)
    return not all(
        any(files == other_files and (not mark.interval or _is_same(clock, other)) for other_files, other in among)
        for files, clock in wanted
    )


def _is_marked(mark: PrivacyDecision, is_sound: bool, is_picture: bool) -> bool:
    return {"hide": is_picture, "mute": is_sound}.get(mark.action, is_picture or is_sound)


def _is_same(one: ClockMap | None, other: ClockMap | None) -> bool:
    if not one or not other:
        return one is other
    is_at_one_time = abs((one.offset_s or 0) - (other.offset_s or 0)) <= _MAX_SHIFT_S
    return is_at_one_time and round((one.drift_ppm or 0) - (other.drift_ppm or 0)) == 0 and one.steps == other.steps
