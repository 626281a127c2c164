"""Chooses the captures that a release may take, and says why it leaves out the others."""

import json
from collections.abc import Collection, Mapping, Sequence

from egodata_assets.capture import ledger, rights
from egodata_assets.core import progress
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Program, Programs
from egodata_assets.core.records.privacy import Status
from egodata_assets.core.records.release import Excluded, Purpose
from egodata_assets.core.records.rights import Right
from egodata_assets.core.records.state import CaptureState
from egodata_assets.pipeline import cross_program, selection, staleness
from egodata_assets.pipeline.where import Matches, in_both, matching
from egodata_assets.release import episode_selection
from egodata_assets.release.cached_lake import CachedLake, SlimCaptureState
from egodata_assets.release.errors import ReleaseBlockedError
from egodata_assets.release.identifying_names import name_exclusion_reason

_BULK_LISTING_SHARE = 0.05  # of the lake's captures; below it, each capture's logs are listed separately


def eligible_captures(
    lake: Lake,
    programs: Programs,
    program: Program,
    where: Mapping[str, str],
    needed: Sequence[Right],
    purpose: Purpose,
    among: Collection[str],
    waived: Collection[str],
    only: Matches | None,
) -> tuple[list[CaptureState], dict[str, str], list[Excluded]]:
    """Return the eligible captures, the key of each one's state, and what was excluded with the reason."""
    backlog = staleness.backlog(lake, programs, columns=("id", "keys", "privacy", "privacy_reason"))
    rows = {row["id"]: row for row in backlog.table.select("id", "state", "privacy", "privacy_reason").to_dicts()}
    keys = {capture: json.loads(text) for capture, text in backlog.table.select("id", "keys").iter_rows()}
    keys |= selection.keys_of_pending(lake)
    matches = matching(lake, keys, where, takes_whole=True)
    matches = matches if only is None else in_both(matches, only)
    wanted = {
        capture: capture_program
        for capture in sorted(keys.keys() & among if among else keys)
        if (capture_program := keys[capture]["program"]) in (program.name, *program.draws_on) and capture in matches
    }
    cached = CachedLake(
        lake, ("raw/captures", "decisions/captures") if len(wanted) > _BULK_LISTING_SHARE * len(keys) else ()
    )
    states, locations, excluded = list[CaptureState](), {}, []
    if only is not None:
        excluded += episode_selection.of_other_programs(program, {name: keys[name]["program"] for name in matches})
    for capture, capture_program in progress.each("Choosing episodes", wanted.items()):
        if capture in backlog.stale or capture not in rows:
            reason = f"it waits for a run after {backlog.stale.get(capture, 'its upload')}. Run `egodata run`."
            excluded.append(Excluded(capture=capture, code="waiting", reason=reason))
            continue
        if capture_program == program.name:
            locations[capture] = lake.numbered(ledger.states(capture), rows[capture]["state"])
        else:
            locations[capture] = cross_program.verdict(lake, programs, capture, program.name).location
        state: CaptureState = cached.require(locations[capture], SlimCaptureState)
        if _has_missed_a_decision(cached, state):
            lake.mark("pending", capture)
            reason = "it waits for a run after a new decision. Run `egodata run`."
            excluded.append(Excluded(capture=capture, code="waiting", reason=reason))
            continue
        if state.disposition.holds:
            reason, failed = (
                f"{state.disposition}: {state.reason}",
                {check.name for check in state.checks if check.holds},
            )
            excluded.append(
                Excluded(capture=capture, code=state.disposition, reason=reason, checks=tuple(sorted(failed)))
            )
            continue
        if capture_program != program.name and rows[capture]["privacy"] == Status.NEEDS_REVIEW:
            excluded.append(Excluded(capture=capture, code="privacy", reason=rows[capture]["privacy_reason"]))
            continue
        eligibility = rights.eligibility(
            cached, capture, state.manifest, needed, programs.get(capture_program).retention_days
        )
        state = state.model_copy(update={"eligibility": eligibility})
        if blockers := state.blockers:
            code = "privacy" if state.privacy.blockers and not eligibility.blockers else "rights"
            excluded.append(Excluded(capture=capture, code=code, reason="; ".join(blockers)))
            continue
        if unredacted := [kind for kind in state.privacy.unverified if kind not in waived]:
            reason = _unredacted_reason(unredacted)
            excluded.append(Excluded(capture=capture, code="privacy", reason=reason, unredacted=tuple(unredacted)))
            continue
        if name_reason := name_exclusion_reason(state):
            excluded.append(Excluded(capture=capture, code="privacy", reason=name_reason))
            continue
        if state.layout and not (state.layout.cameras or state.layout.features):
            reason = "it has no camera and no feature. Map its streams under `export.features` in the program."
            excluded.append(Excluded(capture=capture, code="nothing_mapped", reason=reason))
            continue
        if (ids := matches[capture]) is not None:
            excluded += episode_selection.no_longer_in(state, ids) if only else []
            state = episode_selection.only_episodes(state, ids, is_exact=bool(only))
        excluded += episode_selection.left_out_of(state)
        state, unselected = episode_selection.select_episodes(lake, program, purpose, state)
        excluded += unselected
        states += [state] if state.episodes else []
    try:
        episode_selection.check_reviews_complete(lake, program, states)
    except ReleaseBlockedError as error:
        raise EgodataError(f"The release cannot be built yet: {error}") from None
    return states, locations, excluded


def _has_missed_a_decision(lake: Lake, state: CaptureState) -> bool:
    """Return whether a decision is newer than the state. A backup may drop the empty marker file that says so."""
    if state.disposition.holds:
        return False
    marks = lake.last_number(ledger.privacy_decisions(state.id)) if state.privacy.clips else 0
    amendments, edits = (lake.last_number(log(state.id)) for log in (ledger.amendments, ledger.edits))
    return marks > state.privacy.decisions or amendments > state.amendments or edits > state.edits


def _unredacted_reason(kinds: Sequence[str]) -> str:
    options = " ".join(f"--waive {kind}" for kind in kinds)
    return (
        f"it is not redacted, as nothing looked for {' or '.join(kinds)}. `egodata privacy queue` says why. "
        f"To export it as it is, add {options} --why TEXT."
    )
