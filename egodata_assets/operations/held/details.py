"""Describes one capture that waits: what was found, where in the take, and which next steps are open."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from egodata_assets.capture import ledger
from egodata_assets.capture.episodes.reviews import REVIEWER, can_pass
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs.library import BUILT_IN
from egodata_assets.core.programs.spec import Program, ReviewPolicy, StreamRequest, Thresholds
from egodata_assets.core.records.checks import Check, Disposition, Family
from egodata_assets.core.records.reviews import Verdict
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.time import NS_PER_S, Grid, Interval, to_s
from egodata_assets.core.records.timeline import View
from egodata_assets.operations.held import causes
from egodata_assets.operations.held.units import unit_of
from egodata_assets.pipeline import handoff
from egodata_assets.pipeline.run import user_programs
from egodata_assets.pipeline.staleness import Backlog
from egodata_assets.review.history import Decided
from egodata_assets.stages import all_gates

_SHORTEST_KEPT_NS = NS_PER_S // 2
_MOST_STRETCHES = 50
_SETTING = re.compile(r"--set (?:'([^'=]+)=([^']*)'|([^\s=]+)=([^\s`]*))")
_SAID_BY_A_BUTTON = re.compile(r" If it is harmless, accept it in `egodata review`\.")
_STEPS = {
    causes.RUN: ["run"],
    causes.RIGHTS: ["grant"],
    causes.REFUSED: ["grant"],
    causes.COPY: ["detach"],
    causes.UNCHECKED: ["waive"],
    causes.PRIVACY: ["review"],
    causes.REVIEW: ["review"],
}


def details(lake: Lake, backlog: Backlog, capture: str, cause: str, reader: str) -> dict[str, Any]:
    """Return what a person needs to deal with one cause of one capture."""
    number, state = ledger.current_state(lake, capture)
    about = {"capture": capture, "state": number, "cause": cause, "stale": backlog.stale.get(capture)}
    if not state:
        return about | {"steps": ["run"], "findings": [], "notes": [], "frames": [], "decisions": []}
    is_check = cause.startswith(causes.CHECK)
    checks = _checks_of(state, cause)
    decisions = (
        Decided(lake, state, ReviewPolicy(), reader).on_quarantines() if is_check or cause == causes.SETTLED else []
    )
    grid = grid_of(lake, state)
    kept = good_stretches(state, grid) if is_check else []
    steps = _steps_for(state, checks, bool(kept)) if is_check else _STEPS.get(cause, [])
    refusal = _why_no_picture(lake, backlog, state)
    return about | {
        "verdict": state.disposition,
        "program": state.program,
        "task": next((episode.task for episode in state.episodes), state.manifest.task),
        "contributor": state.manifest.contributor,
        "arrived_at": state.arrived_at,
        "take_s": grid and [to_s(grid.start_ns), to_s(grid.time_ns(grid.steps))],
        "findings": [_finding(check) for check in checks],
        "notes": _notes(state, cause),
        "frames": [] if refusal or not grid else _frames(checks, grid),
        "no_picture": refusal,
        "decisions": decisions,
        "steps": [*steps, *["reopen"] * bool(decisions)],
        "kept": [_seconds(stretch) for stretch in kept],
        "values": _values_to_give(checks),
        "unchecked": state.privacy.unverified,
        "program_file": _program_file(state, checks) if is_check else None,
    }


def grid_of(lake: Lake, state: CaptureState) -> Grid | None:
    """Return the steps of a capture's clips, or None if it has none."""
    return lake.pinned(state.records["view"], View).result.grid if "view" in state.records else None


def good_stretches(state: CaptureState, grid: Grid | None) -> list[Interval]:
    """Return the parts of a take that no fault touches, if they can simply become its episodes.

    They cannot if a fault is about the whole take, or if the take has episodes or labels that a new list would undo.
    """
    faults = [check for check in state.checks if check.holds]
    is_divided = state.attempts > 1 or state.manifest.episodes or state.labelled.labels or state.manifest.engine
    if not grid or is_divided or not faults or not all(c.stretches and c.decided_by != REVIEWER for c in faults):
        return []
    spans, first = [], 0
    for stretch in sorted((stretch for check in faults for stretch in check.stretches), key=lambda s: s.start_ns):
        end = grid.first_step_from(stretch.start_ns)
        spans.append((first, end - (grid.time_ns(end) > stretch.start_ns)))
        first = max(first, grid.first_step_from(stretch.end_ns))
    least = 2
    with suppress(BadDataError):
        least = program.thresholds.min_frames if (program := user_programs().find(state.program)) else least
    return [
        Interval(start_ns=grid.time_ns(start), end_ns=grid.time_ns(end))
        for start, end in (*spans, (first, grid.steps))
        if end - start >= least and grid.time_ns(end) - grid.time_ns(start) >= _SHORTEST_KEPT_NS
    ]


def _checks_of(state: CaptureState, cause: str) -> list[Check]:
    if cause == causes.SETTLED:
        return [check for check in state.checks if check.decided_by == REVIEWER]
    if cause == causes.PRIVACY:
        return [c for c in state.checks if c.family is Family.PRIVACY and c.disposition is Disposition.QUARANTINE]
    return [check for check in state.checks if check.holds and causes.CHECK + check.name == cause]


def _finding(check: Check) -> dict[str, Any]:
    about = check.model_dump(include={"name", "disposition", "observed", "threshold", "message", "advice", "stream"})
    about["advice"] = check.advice and _SAID_BY_A_BUTTON.sub("", check.advice)
    about["unit"] = unit_of(check)
    return about | {"stretches": [_seconds(stretch) for stretch in check.stretches[:_MOST_STRETCHES]]}


def _seconds(stretch: Interval) -> list[float]:
    return [to_s(stretch.start_ns), to_s(stretch.end_ns)]


def _notes(state: CaptureState, cause: str) -> Sequence[str]:
    if cause in (causes.RIGHTS, causes.REFUSED, causes.COPY):
        return [text for text in state.eligibility.blockers if ("egodata detach " in text) is (cause == causes.COPY)]
    if cause == causes.UNCHECKED:
        return [state.privacy.reason or ""]
    if cause == causes.SETTLED:
        return [f"“{by}” waived the check for {kind}." for kind, by in state.privacy.waived.items()]
    if cause == causes.REVIEW:
        doubts = (episode.review.reason for episode in state.episodes if episode.review.verdict is Verdict.NEEDS_REVIEW)
        return list(dict.fromkeys(filter(None, doubts))) or ["Its program requires a review before a release."]
    others = {check.name for check in state.checks if check.holds} - {cause.removeprefix(causes.CHECK)}
    return [f"It is also held by {', '.join(f'`{name}`' for name in sorted(others))}."] * bool(others)


def _steps_for(state: CaptureState, checks: Sequence[Check], has_good_part: bool) -> list[str]:
    """Return the steps that can help, the likeliest first."""
    said = " ".join(check.explanation for check in checks)
    open_ones = [check for check in checks if check.disposition is Disposition.QUARANTINE]
    is_duplicate = any(check.name == "duplicate" for check in checks)
    needs_files = "--id" in said or any(check.name == "recording" for check in checks)
    offered = {
        "keep": has_good_part,
        "amend": "egodata amend" in said and "`episodes`" not in said,
        "pass": any(map(can_pass, open_ones)),
        "upload": needs_files and not state.dataset_location,
        "grant": "egodata rights grant" in said or "right to annotate" in said,
        "repeat": bool(open_ones) and not state.is_imported,
        "reject": bool(open_ones),
        "program": True,
    }
    steps = [step for step, is_offered in offered.items() if is_offered]
    return [] if is_duplicate else list(dict.fromkeys([*steps, "add" if state.dataset_location else "upload"]))


def _values_to_give(checks: Sequence[Check]) -> dict[str, str]:
    """Return the manifest keys that would mend it. A value comes only from a gate's advice, which nobody typed."""
    values: dict[str, str] = {}
    for check in checks:
        if check.name == "required_metadata" and isinstance(check.threshold, list) and isinstance(check.observed, list):
            values |= {str(key): "" for key in check.threshold if key not in check.observed}
        for text in (check.message, check.advice or ""):
            for key, value in (("".join(found[::2]), "".join(found[1::2])) for found in _SETTING.findall(text)):
                if key != "KEY":
                    is_given = text == check.advice and not value.isupper()
                    values[key.replace("NAME", check.stream or "NAME")] = value * is_given
    return values


def _program_file(state: CaptureState, checks: Sequence[Check]) -> dict[str, Any] | None:
    """Return the file and the keys that set a check's limit."""
    programs, rules, keys = user_programs(), {gate.name: gate.rule for gate in all_gates()}, list[str]()
    for check in checks:
        for word in re.findall(r"`([a-z_.]+)`", f"{rules.get(check.name, '')} {check.advice or ''}"):
            if word in Thresholds.model_fields:
                keys.append(f"thresholds.{word}")
            elif word in StreamRequest.model_fields:
                keys.append(f"streams.{check.stream or 'main'}.{word}")
            elif word.partition(".")[0] in Program.model_fields.keys() - {"thresholds", "task", "environment"}:
                keys.append(word)
        keys += ["streams"] * (check.name == "required_streams")
        keys += ["required_checks"] * (check.disposition is Disposition.UNVERIFIED and not keys)
    if not keys or not (path := programs.files().get(state.program)):
        return None
    is_new = path.parent == BUILT_IN
    return {"path": str(programs.folder / path.name if is_new else path), "is_new": is_new, "keys": sorted(set(keys))}


def _why_no_picture(lake: Lake, backlog: Backlog, state: CaptureState) -> str | None:
    if not state.layout or not state.layout.cameras:
        return "No picture of it could be made."
    try:
        handoff.refuse_thumbnails(lake, handoff.cleared_for_viewing(lake, state.id, backlog))
    except handoff.RefusedError as error:
        return f"No picture: {str(error).partition('. ')[0].rstrip('.')}."
    return None


def _frames(checks: Sequence[Check], grid: Grid) -> list[dict[str, Any]]:
    """Choose frames before, in and after the first fault, or else across the take."""
    last = grid.steps - 1
    steps, fault = [last // 6, last // 2, last * 5 // 6], range(0)
    if stretch := next((stretch for check in checks for stretch in check.stretches), None):
        first, margin = min(grid.first_step_from(stretch.start_ns), last), max(round(grid.rate_hz / 4), 1)
        fault = range(first, max(grid.first_step_from(stretch.end_ns), first + 1))
        steps = [max(first - margin, 0), fault[len(fault) // 2], min(fault.stop + margin, last)]
    return [{"at_s": to_s(grid.time_ns(step)), "is_fault": step in fault} for step in dict.fromkeys(steps)]
