"""Checks who may see or label a capture, and makes its previews. Every picture comes from the redacted clips."""

import json
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image, ImageDraw

from egodata_assets.analyzers.privacy import BOXES
from egodata_assets.capture import clips, ledger, rights, ties
from egodata_assets.capture.episodes.cutting import steps_outside
from egodata_assets.capture.privacy.viewing import sound_to_play, video_to_show
from egodata_assets.core.errors import EgodataError, some_of
from egodata_assets.core.lake import Derived, Lake
from egodata_assets.core.media.h264 import read_frames
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.checks import Disposition
from egodata_assets.core.records.privacy import FINDINGS, Detections, PrivacyDecision
from egodata_assets.core.records.rights import Right
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.time import Grid, to_ns, to_s
from egodata_assets.core.records.timeline import Clip, View
from egodata_assets.pipeline import cross_program, staleness
from egodata_assets.pipeline.staleness import Backlog

_SHEET_COLUMNS, _SHEET_ROWS, _THUMBNAIL_PX = 4, 4, 400
_RIGHTS_TO_SHARE = (Right.RECORD, Right.RETAIN, Right.DELIVER)
_RIGHTS_TO_LABEL = (Right.RECORD, Right.RETAIN, Right.ANNOTATE)


class RefusedError(EgodataError):
    """A refusal to show a capture or to label it, for reasons of rights, privacy or staleness."""


def cleared_for_labelling(
    lake: Lake, programs: Programs, backlog: Backlog, capture: str, *, in_house: bool
) -> CaptureState:
    """Return a capture's state if annotators may have a copy, or raise RefusedError.

    Annotators who are not `in_house` also need the right `vendor_access`.
    """
    needed = [Right.ANNOTATE, *([] if in_house else [Right.VENDOR_ACCESS])]
    return cleared_for_models(lake, programs, backlog, capture, needed)


def open_to_labels(
    lake: Lake, programs: Programs, backlog: Backlog, capture: str, *, waits: bool = False
) -> CaptureState:
    """Return a capture's state if it may receive labels, or raise RefusedError.

    With `waits`, a stale capture is accepted too, unless it has a new upload.
    """
    state = ledger.current_state(lake, capture)[1]
    is_ready = state and waits and state.revision == lake.last_number(ledger.revisions(capture))
    state = state if state and is_ready and "view" in state.records else _state_with_clips(lake, capture, backlog)
    _require_rights(lake, programs, state, _RIGHTS_TO_LABEL)
    return state


def cleared_for_viewing(lake: Lake, capture: str, backlog: Backlog) -> CaptureState:
    """Return a capture's state if in-house reviewers may see it, or raise RefusedError."""
    state = _redacted_state(lake, capture, backlog)
    if lapsed := [right for right in state.eligibility.lapsed if right in (Right.RECORD, Right.RETAIN)]:
        raise RefusedError(f"the right to {lapsed[0]} was withdrawn or has expired. `egodata show {capture}` has more.")
    return state


def refuse_thumbnails(lake: Lake, state: CaptureState) -> None:
    """Raise RefusedError if a person has said that footage must be hidden, and these clips may still show it.

    Such a capture plays only where somebody opens it, as they must to mend it.
    """
    for tie in ties.ties_in_force(ties.history(lake, state.id)) if state.eligibility.is_tied else ():
        if tie.kind in ("marks", "erasure") or {Right.RECORD, Right.RETAIN}.intersection(tie.rights):
            raise RefusedError(ties.explain(tie, state.id))
    open_checks = {check.name for check in state.checks if check.disposition is Disposition.QUARANTINE}
    if "marks_in_place" in open_checks:
        raise RefusedError("what a person hid in it may have moved. Open it to look.")
    log = lake.history(ledger.privacy_decisions(state.id), PrivacyDecision) if "human_review" in open_checks else ()
    if any(decision.action == "fail" for decision in log):
        raise RefusedError("a review failed its redaction. Open it to look.")


def cleared_for_models(
    lake: Lake, programs: Programs, backlog: Backlog, capture: str, needed: Sequence[Right] = ()
) -> CaptureState:
    """Return a capture's state if a model may see its clips, or raise RefusedError.

    Its privacy must be settled, and it needs the rights to `record` and `retain` besides those that are `needed`.
    """
    state = _redacted_state(lake, capture, backlog)
    _require_rights(lake, programs, state, [Right.RECORD, Right.RETAIN, *needed])
    if state.privacy.blockers:
        raise RefusedError("; ".join(state.privacy.blockers))
    return state


def cleared_for_signals(lake: Lake, programs: Programs, backlog: Backlog, capture: str) -> CaptureState:
    """Return a capture's state if its signals may be read, or raise RefusedError. They show nobody's face."""
    state = _state_with_clips(lake, capture, backlog)
    _require_rights(lake, programs, state, [Right.RECORD, Right.RETAIN])
    return state


def _require_rights(lake: Lake, programs: Programs, state: CaptureState, needed: Sequence[Right]) -> None:
    days = rights.retention_days(programs, state.program)
    if blockers := rights.eligibility(lake, state.id, state.manifest, needed, days).blockers:
        raise RefusedError("; ".join(blockers))


def preview(lake: Lake, programs: Programs, capture: str, into: Path, program: str | None = None) -> list[Path]:
    """Write the files for a privacy review: each camera's clip and contact sheet, the sound and the findings."""
    state = cleared_for_viewing(lake, capture, staleness.backlog(lake, programs))
    state = cross_program.verdict(lake, programs, capture, program).state if program else state
    into.mkdir(parents=True, exist_ok=True)
    grid, written = lake.pinned(state.records["view"], View).result.grid, []
    for key, clip in _clips(lake, state):
        video, sheet = (into / f"{capture}.{key.rpartition('.')[2]}.{suffix}" for suffix in ("mp4", "jpg"))
        shutil.copyfile(video_to_show(lake, state, key), video)
        _contact_sheet(video, clip.result, grid, range(grid.steps), _SHEET_COLUMNS * _SHEET_ROWS).save(
            sheet, quality=90
        )
        written += [video, sheet]
    if sound := sound_to_play(lake, state):
        written.append(shutil.copyfile(sound, into / f"{capture}.wav"))
    findings = into / f"{capture}.findings.json"
    findings.write_text(json.dumps(list(_findings(lake, state)), indent=1) + "\n")
    return [*written, findings]


def strip(lake: Lake, capture: str, backlog: Backlog, during_s: tuple[float, float] | None, count: int) -> Image.Image:
    """Return a few frames of the main camera, for a page that may be shared."""
    state = cleared_for_viewing(lake, capture, backlog)
    if state.privacy.blockers:
        raise RefusedError("its privacy is not settled.")
    if not set(_RIGHTS_TO_SHARE) <= set(state.eligibility.held) or state.eligibility.is_tied:
        raise RefusedError("it lacks a right that is needed to share it.")
    for _, sheet in _contact_sheets(lake, state, during_s, count):
        return sheet
    raise RefusedError("it has no frame to show.")


def _contact_sheets(
    lake: Lake, state: CaptureState, during_s: tuple[float, float] | None, count: int
) -> Iterator[tuple[str, Image.Image]]:
    """Yield each camera's contact sheet, skipping the steps that are cut for privacy."""
    grid = lake.pinned(state.records["view"], View).result.grid
    steps = np.arange(*(grid.first_step_from(to_ns(time_s)) for time_s in during_s) if during_s else [grid.steps])
    if shown := steps[steps_outside(state.privacy.cuts, steps, grid)].tolist():
        for key, clip in _clips(lake, state):
            yield key, _contact_sheet(lake.payload(clip, clips.VIDEO), clip.result, grid, shown, count)


def _state_with_clips(lake: Lake, capture: str, backlog: Backlog) -> CaptureState:
    state = ledger.current_state(lake, capture)[1]
    if state is None or capture in backlog.stale:
        raise RefusedError(f"it waits for a run after {backlog.stale.get(capture, 'its upload')}. Run `egodata run`.")
    if "view" not in state.records:
        raise RefusedError(f"it has no clip. {state.reason or ''}".strip())
    return state


def _redacted_state(lake: Lake, capture: str, backlog: Backlog) -> CaptureState:
    state = _state_with_clips(lake, capture, backlog)
    if kinds := state.privacy.unverified:
        raise RefusedError(
            f"its {some_of(kinds)} check is unverified. {state.privacy.reason} Or a person can waive that: "
            f"`egodata privacy waive {capture} {kinds[0]} --by NAME --why TEXT`."
        )
    return state


def _clips(lake: Lake, state: CaptureState) -> Iterator[tuple[str, Derived[Clip]]]:
    return ((key, lake.pinned(state.records[key], Clip)) for key in (state.layout.cameras if state.layout else ()))


def _contact_sheet(video: Path, clip: Clip, grid: Grid, candidate_steps: Sequence[int], count: int) -> Image.Image:
    steps = [candidate_steps[n] for n in np.unique(np.linspace(0, len(candidate_steps) - 1, count).round().astype(int))]
    width, height = _THUMBNAIL_PX, max(round(_THUMBNAIL_PX * clip.height / clip.width), 1)
    sheet = Image.new("RGB", (width * min(count, _SHEET_COLUMNS), height * -(-len(steps) // _SHEET_COLUMNS)))
    for number, step in enumerate(steps):
        (frame,) = read_frames(video, clip.rate_hz, range(step, step + 1))
        left, top = number % _SHEET_COLUMNS * width, number // _SHEET_COLUMNS * height
        sheet.paste(Image.fromarray(frame.to_ndarray(format="rgb24")).resize((width, height)), (left, top))
        label = f"{to_s(grid.time_ns(step)):.2f} s"
        ImageDraw.Draw(sheet).text((left + 4, top + 4), label, "yellow", stroke_width=2, stroke_fill="black")
    return sheet


def _findings(lake: Lake, state: CaptureState) -> Iterator[dict[str, object]]:
    for key, location in state.records.items():
        if not key.startswith(FINDINGS):
            continue
        detections = lake.pinned(location, Detections)
        boxes = pl.read_parquet(lake.payload(detections, BOXES), glob=False) if detections.result.boxes else None
        yield {
            "stream": key.split(":", 2)[2],
            **detections.result.model_dump(mode="json", include={"kind", "model"}),
            "settings": detections.settings,
            "boxes": [] if boxes is None else boxes.filter("detected").drop("detected").sort("frame").to_dicts(),
            "intervals": [
                {"start_s": to_s(interval.start_ns), "end_s": to_s(interval.end_ns), "confidence": confidence}
                for interval, confidence in detections.result.intervals
            ],
        }
