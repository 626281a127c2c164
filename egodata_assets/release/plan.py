"""Chooses what goes into a release, from the verdicts in the lake and the rights as they stand now."""

import hashlib
import json
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import batched

from egodata_assets.capture import ledger, rights
from egodata_assets.capture.annotations.history import guidelines_of
from egodata_assets.capture.episodes.cutting import NO_TASK
from egodata_assets.core.errors import EgodataError, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Program, Programs
from egodata_assets.core.records.base import canonical
from egodata_assets.core.records.checks import Check
from egodata_assets.core.records.manifest import fits
from egodata_assets.core.records.privacy import Status
from egodata_assets.core.records.release import Excluded, Plan, Purpose, ReleasedEpisode, Split, Waiver
from egodata_assets.core.records.rights import Right, Use
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.time import Grid
from egodata_assets.core.records.timeline import View
from egodata_assets.core.runtime import without_collecting_garbage
from egodata_assets.pipeline import cross_program, staleness
from egodata_assets.release import episode_selection, omissions, transfer, withdrawals
from egodata_assets.release.cached_lake import CachedLake, LightState
from egodata_assets.release.free_text import without_names
from egodata_assets.release.identifying_names import notes_on_names, why_it_names_a_person
from egodata_assets.release.labels import Overview
from egodata_assets.release.layouts import common_layout, refuse_mixed_architectures
from egodata_assets.release.pinning import Places, pinned
from egodata_assets.release.pseudonyms import Pseudonyms
from egodata_assets.release.splits import splitting
from egodata_assets.release.splits.assignment import Assignment

# LeRobot's timestamps are float32, which past 2,048 s is too coarse for it to find a frame.
LONGEST_PART_S = 2000
# The program's words on the card, which a version may no more change than its data.
_STATED = {"task", "environment", "embodiment", "observes", "predicts", "must_be_measured", "may_be_estimated"}
_STATED |= {"evaluation_claim", "controller", "limitations", "license"}
_WORTH_LISTING = 0.05  # of the lake's captures; for fewer, each one's own logs are listed


@dataclass(frozen=True)
class ResolvedPlan:
    plan: Plan
    assignment: Assignment
    leakage: list[Check]


@without_collecting_garbage()
def make_plan(
    lake: Lake,
    programs: Programs,
    name: str,
    version: str,
    where: Mapping[str, str],
    formats: Mapping[str, int],
    use: Use | None = None,
    purpose: Purpose = Purpose.MAIN,
    among: Collection[str] = (),
    waivers: Mapping[str, Waiver] | None = None,
) -> ResolvedPlan:
    program = programs.get(name)
    use = use or program.use
    needed = reduce(cross_program.bound_by, map(programs.get, program.draws_on), program).rights_for(use)
    waivers = dict(waivers or {})
    withdrawals.tie_copies(lake)
    states, locations, excluded = _candidates(lake, programs, program, where, needed, purpose, among, waivers)
    refuse_mixed_architectures(program, states)
    common_layout(program, states)  # so that groups are named before anything is said of splits
    divided = splitting.split(lake, program, states, splitting.followed_by(programs, program))
    excluded, places = excluded + divided.excluded, divided.places
    states = [
        s.model_copy(update={"episodes": own})
        for s in states
        if (own := tuple(e for e in s.episodes if e.id in places))
    ]
    if not (layout := common_layout(program, states)):
        raise EgodataError(_why_empty(name, where, excluded))
    views = {state.id: lake.pinned(state.records["view"], View).result for state in states}
    pseudonyms = Pseudonyms.of(lake)
    for position, state in enumerate(states):
        states[position], views[state.id] = without_names(lake, state, views[state.id], pseudonyms)
    parts = {split: list[ReleasedEpisode]() for split in Split}
    for state in states:
        _add_parts(parts, state, views[state.id].grid, places, transfer.retargeted_to(state, program))
    episodes = [episode for own in parts.values() for episode in own]
    commands = _vocabulary(program, views)
    captures = {s.id: pinned(lake, s, locations[s.id], views[s.id], places, pseudonyms, needed) for s in states}
    sources = {
        s.id: (
            captures[s.id].model_dump(include={"identity", "values", "clips", "depths", "sound", "annotations"}),
            s.manifest.provenance,
            s.manifest.identifiers(s.device),
            s.manifest.session,
            {
                right: (grant.reference, grant.expires)
                for right, grant in s.eligibility.grants.items()
                if right in needed
            },
        )
        for s in states
    }
    labelled = Overview.of(lake, states, captures, episodes)
    guidelines = (guidelines_of(lake, each) for each in (name, *program.draws_on) if labelled.counts)
    guideline = next((versions[-1] for versions in guidelines if versions), None)
    settings = program.model_dump(include={"export", "thresholds", "streams", "required_checks", "transfer", *_STATED})
    settings |= program.model_dump(include={"creator", "url"}, exclude_defaults=True)  # older versions lack these
    plan = Plan(
        program=name,
        version=version,
        digest=_digest_of(
            name, formats, settings, use, needed, layout, commands, sources, episodes, purpose, guideline
        ),
        formats=dict(formats),
        codec=program.export.codec,
        layout=layout,
        commands=commands,
        use=use,
        rights=needed,
        hold_out=program.split.keys,
        split_by=program.split.by,
        claim=divided.claim,
        copies=tuple(divided.copies),
        captures=tuple(captures.values()),
        episodes=tuple(episodes),
        excluded=tuple(sorted(excluded, key=lambda each: each.capture)),
        notes=(
            *divided.assignment.notes,
            *_unexported(views),
            *(
                f"No capture has `{key}`, so it is left out."
                for key in program.export.optional
                if key not in layout.keys
            ),
            *notes_on_names(states, views, "parquet" in formats),
            *labelled.notes,
        ),
        omissions=omissions.omissions_of(states, formats),
        purpose=purpose,
        labels=labelled.counts,
        has_language=labelled.has_language,
        guideline=guideline,
        mixture=transfer.mixture_of(states, program),
        waivers={kind: waivers[kind] for state in states for kind in state.privacy.unverified},
    )
    transfer.refuse_unless_supplied(plan, program, states)
    omissions.refuse_if_state_or_actions_are_lost(states, program)
    return ResolvedPlan(plan, divided.assignment, divided.checks)


def _candidates(
    lake: Lake,
    programs: Programs,
    program: Program,
    where: Mapping[str, str],
    needed: Sequence[Right],
    purpose: Purpose,
    among: Collection[str],
    waived: Collection[str],
) -> tuple[list[CaptureState], dict[str, str], list[Excluded]]:
    backlog = staleness.backlog(lake, programs, columns=("id", "keys", "privacy", "privacy_reason"))
    rows = {row["id"]: row for row in backlog.table.select("id", "state", "privacy", "privacy_reason").to_dicts()}
    keys = {capture: json.loads(text) for capture, text in backlog.table.select("id", "keys").iter_rows()}
    keys |= staleness.keys_of_pending(lake)
    wanted = {
        capture: own
        for capture in sorted(keys.keys() & among if among else keys)
        if (own := keys[capture]["program"]) in (program.name, *program.draws_on) and fits(keys[capture], where)
    }
    reading = CachedLake(
        lake, ("raw/captures", "decisions/captures") if len(wanted) > _WORTH_LISTING * len(keys) else ()
    )
    states, locations, excluded = list[CaptureState](), {}, []
    for capture, own in wanted.items():
        if capture in backlog.stale or capture not in rows:
            reason = f"it waits for a run after {backlog.stale.get(capture, 'its upload')}. Run `egodata run`."
            excluded.append(Excluded(capture=capture, code="waiting", reason=reason))
            continue
        if own == program.name:
            locations[capture] = lake.numbered(ledger.states(capture), rows[capture]["state"])
        else:
            locations[capture] = cross_program.verdict(lake, programs, capture, program.name).location
        state: CaptureState = reading.require(locations[capture], LightState)
        if _has_missed_a_decision(reading, state):
            lake.mark("pending", capture)
            reason = "it waits for a run after a new decision. Run `egodata run`."
            excluded.append(Excluded(capture=capture, code="waiting", reason=reason))
            continue
        if state.disposition.holds:
            reason, failed = f"{state.disposition}: {state.reason}", {c.name for c in state.checks if c.holds}
            excluded.append(
                Excluded(capture=capture, code=state.disposition, reason=reason, checks=tuple(sorted(failed)))
            )
            continue
        if own != program.name and rows[capture]["privacy"] == Status.NEEDS_REVIEW:
            excluded.append(Excluded(capture=capture, code="privacy", reason=rows[capture]["privacy_reason"]))
            continue
        held = rights.eligibility(reading, capture, state.manifest, needed, programs.get(own).retention_days)
        state = state.model_copy(update={"eligibility": held})
        if blockers := state.blockers:
            code = "privacy" if state.privacy.blockers and not held.blockers else "rights"
            excluded.append(Excluded(capture=capture, code=code, reason="; ".join(blockers)))
            continue
        if unredacted := [kind for kind in state.privacy.unverified if kind not in waived]:
            excluded.append(Excluded(capture=capture, code="privacy", reason=_why_unredacted(unredacted)))
            continue
        if telling := why_it_names_a_person(state):
            excluded.append(Excluded(capture=capture, code="privacy", reason=telling))
            continue
        if state.layout and not (state.layout.cameras or state.layout.features):
            reason = "it has no camera and no feature. Map its streams under `export.features` in the program."
            excluded.append(Excluded(capture=capture, code="nothing_mapped", reason=reason))
            continue
        excluded += [
            Excluded(capture=capture, episode=e.episode, code="fault", reason=f"episode {e.episode}: {e.reason}")
            for e in state.left_out
        ]
        state, passed_over = episode_selection.chosen(lake, program, purpose, state)
        excluded += passed_over
        states += [state] if state.episodes else []
    if owed := episode_selection.open_reviews(lake, program, states):
        raise EgodataError(f"The release cannot be built yet: {owed}")
    return states, locations, excluded


def _has_missed_a_decision(lake: Lake, state: CaptureState) -> bool:
    """The marker that says so is an empty file, which a backup or a copy may drop."""
    if state.disposition.holds:
        return False
    marks = lake.last_number(ledger.privacy_decisions(state.id)) if state.privacy.clips else 0
    return marks > state.privacy.decisions or lake.last_number(ledger.amendments(state.id)) > state.amendments


def _why_unredacted(kinds: Sequence[str]) -> str:
    options = " ".join(f"--waive {kind}" for kind in kinds)
    return (
        f"it is not redacted, as nothing looked for {' or '.join(kinds)}. `egodata privacy queue` says why. "
        f"To export it as it is, add {options} --why TEXT."
    )


def _digest_of(*values: object) -> str:
    """As `digest_of`, without ever holding the text of a long list whole."""
    hasher = hashlib.sha256()
    for before, value in zip("[" + "," * (len(values) - 1), values, strict=True):
        hasher.update(before.encode())
        if isinstance(value, list) and value:
            for number, some in enumerate(batched(value, 1000)):
                hasher.update((("," if number else "[") + canonical(some)[1:-1]).encode())
            hasher.update(b"]")
        else:
            hasher.update(canonical(value).encode())
    hasher.update(b"]")
    return hasher.hexdigest()


def _why_empty(program: str, where: Mapping[str, str], excluded: Sequence[Excluded]) -> str:
    if not excluded:
        chosen = " with " + " and ".join(f"{key}={value}" for key, value in where.items()) if where else ""
        return (
            f"The release would be empty: the program `{program}` has no capture{chosen}. `egodata status` lists them."
        )
    reasons = some_of((f"{each.capture}: {each.reason}" for each in excluded), 20, "\n  ")
    return f"The release would be empty, as every capture is left out:\n  {reasons}"


def _add_parts(
    parts: Mapping[Split, list[ReleasedEpisode]], state: CaptureState, grid: Grid, places: Places, robot: str | None
) -> None:
    longest = LONGEST_PART_S * grid.rate_hz
    for episode in state.episodes:
        count, (split, group) = -(-episode.steps * longest.denominator // longest.numerator), places[episode.id]
        ids = [f"{episode.id}.part{n + 1}" for n in range(count)] if count > 1 else [episode.id]
        for n in range(count):
            first, end = (episode.first_step + episode.steps * k // count for k in (n, n + 1))
            tasks = {0: episode.task or NO_TASK} | episode.later_tasks
            offset = first - episode.first_step
            part = ReleasedEpisode(
                id=ids[n],
                capture=state.id,
                split=split,
                group=group,
                index=len(parts[split]),
                task=tasks[max(step for step in tasks if step <= offset)],
                later_tasks={step - offset: task for step, task in tasks.items() if 0 < step - offset < end - first},
                outcome=episode.outcome,
                first_step=first,
                frames=end - first,
                start_ns=grid.time_ns(first),
                continues=ids[n - 1] if n else None,
                bounds_from=episode.bounds_from,
                embodiment=state.embodiment,
                retargeted_to=robot,
                made_by=state.manifest.provenance and state.manifest.provenance.kind,
                objects=episode.objects,
                terminal_state=episode.terminal_state if n + 1 == count else None,
                retries=episode.retries,
                moments=tuple(
                    each for each in episode.moments if count == 1 or first <= grid.first_step_from(each.at_ns) < end
                ),
                review=episode.review.verdict,
            )
            parts[split].append(part)


def _vocabulary(program: Program, views: Mapping[str, View]) -> tuple[str, ...]:
    """The program's own commands keep their indices from version to version. Others follow them, sorted."""
    seen = {command for view in views.values() for feature in view.features.values() for command in feature.commands}
    return (
        (
            *dict.fromkeys(program.export.commands),
            *sorted(
                seen - set(program.export.commands),
                key=lambda name: (len(name) if name.isdecimal() else math.inf, name),
            ),
        )
        if seen
        else ()
    )


def _unexported(views: Mapping[str, View]) -> Iterator[str]:
    if fields := sorted({name for view in views.values() for name in view.unexported_fields}):
        yield f"Fields of the action rows that `action` does not hold: {some_of(fields, 50)}."
