"""Plans what goes into a release, from the verdicts in the lake and the current rights."""

import hashlib
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import batched

from egodata_assets.analyzers.registry import estimators
from egodata_assets.capture.annotations.history import guidelines_of
from egodata_assets.capture.episodes.cutting import NO_TASK
from egodata_assets.core.errors import some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Program, Programs
from egodata_assets.core.records.base import canonical
from egodata_assets.core.records.checks import Check
from egodata_assets.core.records.release import Excluded, Plan, Purpose, ReleasedEpisode, Split, Waiver
from egodata_assets.core.records.rights import Right, Use
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.time import Grid
from egodata_assets.core.records.timeline import View
from egodata_assets.core.runtime import without_collecting_garbage
from egodata_assets.pipeline import cross_program, saved_searches
from egodata_assets.pipeline.where import Matches
from egodata_assets.release import keeping, omissions, transfer, withdrawals
from egodata_assets.release.agreement import refuse_disagreeing_sources
from egodata_assets.release.capture_selection import eligible_captures
from egodata_assets.release.credits import credits_of, license_notes
from egodata_assets.release.errors import EmptyReleaseError
from egodata_assets.release.free_text import scrub_capture
from egodata_assets.release.identifying_names import identifying_name_notes
from egodata_assets.release.labels import LabelSummary
from egodata_assets.release.lags import lag_notes
from egodata_assets.release.layouts import common_layout, conversion_notes, refuse_mixed_architectures
from egodata_assets.release.pinning import SplitsAndGroups, pin_capture
from egodata_assets.release.pseudonyms import Pseudonyms
from egodata_assets.release.splits import splitting
from egodata_assets.release.splits.assignment import Assignment

# LeRobot's timestamps are float32, which past 2,048 s is too coarse for it to find a frame.
LONGEST_PART_S = 2000
# Program settings that the card shows. They are in the digest, so a version cannot change them.
_CARD_SETTINGS = {"task", "environment", "embodiment", "observes", "predicts", "must_be_measured", "may_be_estimated"}
_CARD_SETTINGS |= {"evaluation_claim", "controller", "limitations", "license"}
_CONTENT_FIELDS = {"identity", "values", "clips", "depths", "segmentations", "sound", "annotations"}


@dataclass(frozen=True)
class ResolvedPlan:
    """A plan, with its split assignment and the results of its leakage checks."""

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
    keep: float | None = None,
    only: Matches | None = None,
) -> ResolvedPlan:
    """Select, split and pin the episodes of a version, and compute its digest. Nothing is exported."""
    program = programs.get(name)
    use = use or program.use
    needed = reduce(cross_program.with_terms_of, map(programs.get, program.draws_on), program).rights_for(use)
    needed = tuple(right for right in Right if right in (*needed, *_rights_of_exported_analyzers(program)))
    waivers = dict(waivers or {})
    withdrawals.propagate_restrictions(lake)
    states, locations, excluded = eligible_captures(
        lake, programs, program, where, needed, purpose, among, waivers, only
    )
    refuse_mixed_architectures(program, states)
    common_layout(program, states)  # report incompatible layouts before any error about splits
    measured_lags = lag_notes(lake, states, excluded, locations)
    split_result = splitting.split(lake, program, states, splitting.inherited_programs(programs, program))
    excluded, episode_splits = excluded + split_result.excluded, split_result.episode_splits
    curation = None
    if share := keeping.share_to_keep(keep, program, purpose):
        curation, scored_out = keeping.keep_best(lake, states, episode_splits, share)
        excluded, gone = excluded + scored_out, {exclusion.episode for exclusion in scored_out}
        episode_splits = {episode: split for episode, split in episode_splits.items() if episode not in gone}
    states = [
        state.model_copy(update={"episodes": assigned})
        for state in states
        if (assigned := tuple(episode for episode in state.episodes if episode.id in episode_splits))
    ]
    if not (layout := common_layout(program, states)):
        raise EmptyReleaseError(_empty_release_message(name, where, excluded, only is not None), excluded)
    refuse_disagreeing_sources(lake, program, states, layout)
    views = {state.id: lake.pinned(state.records["view"], View).result for state in states}
    pseudonyms = Pseudonyms.of(lake)
    for position, state in enumerate(states):
        states[position], views[state.id] = scrub_capture(lake, state, views[state.id], pseudonyms)
    parts = {split: list[ReleasedEpisode]() for split in Split}
    for state in states:
        _add_episodes(parts, state, views[state.id].grid, episode_splits, transfer.retargeted_to(state, program))
    episodes = [episode for split_episodes in parts.values() for episode in split_episodes]
    commands = _vocabulary(program, views)
    captures = {
        state.id: pin_capture(lake, state, locations[state.id], views[state.id], episode_splits, pseudonyms, needed)
        for state in states
    }
    sources = {
        state.id: (
            captures[state.id].model_dump(include=_CONTENT_FIELDS),
            state.manifest.provenance,
            state.manifest.identifiers(state.device),
            state.manifest.session,
            {
                right: (grant.reference, grant.expires)
                for right, grant in state.eligibility.grants.items()
                if right in needed
            },
        )
        for state in states
    }
    labelled = LabelSummary.of(lake, states, captures, episodes)
    guidelines = (guidelines_of(lake, source) for source in (name, *program.draws_on) if labelled.counts)
    guideline = next((versions[-1] for versions in guidelines if versions), None)
    settings = program.model_dump(
        include={"export", "hands", "thresholds", "streams", "required_checks", "transfer", *_CARD_SETTINGS}
    )
    settings |= program.model_dump(include={"creator", "url"}, exclude_defaults=True)  # older versions lack these
    settings |= {"keep": share} if share else {}
    search = saved_searches.origin_of(lake, where)
    settings |= {"search": search} if search else {}
    settings |= {"is_selection": True} if only is not None else {}
    credited = credits_of(states, pseudonyms)
    if licensed := [credit for credit in credited if credit.license or credit.commit]:
        settings["credits"] = licensed
    av1_steps = sum(episode.steps for state in states if state.is_av1 for episode in state.episodes)
    codec = program.export.codec_for(av1_steps / sum(episode.frames for episode in episodes))
    settings["export"]["codec"] = codec
    plan = Plan(
        program=name,
        version=version,
        digest=_streamed_digest(
            name, formats, settings, use, needed, layout, commands, sources, episodes, purpose, guideline
        ),
        formats=dict(formats),
        codec=codec,
        layout=layout,
        commands=commands,
        use=use,
        rights=needed,
        hold_out=program.split.keys,
        split_by=program.split.by,
        claim=split_result.claim,
        copies=tuple(split_result.copies),
        captures=tuple(captures.values()),
        episodes=tuple(episodes),
        excluded=tuple(sorted(excluded, key=lambda exclusion: exclusion.capture)),
        notes=(
            *split_result.assignment.notes,
            *_unexported_field_notes(views),
            *conversion_notes(layout, states),
            *omissions.lossy_mask_notes(layout),
            *(
                f"No capture has `{key}`, so it is left out."
                for key in program.export.optional
                if key not in layout.keys
            ),
            *identifying_name_notes(states, views, "parquet" in formats),
            *license_notes(credited, needed),
            *labelled.notes,
            *measured_lags,
            *keeping.curation_notes(curation),
        ),
        credits=credited,
        omissions=omissions.omissions_of(states, formats),
        purpose=purpose,
        curation=curation,
        search=search,
        is_selection=only is not None,
        labels=labelled.counts,
        has_language=labelled.has_language,
        guideline=guideline,
        mixture=transfer.mixture_of(states, program),
        waivers={kind: waivers[kind] for state in states for kind in state.privacy.unverified},
    )
    transfer.check_route_requirements(plan, program, states)
    omissions.refuse_if_state_or_actions_are_lost(states, program)
    return ResolvedPlan(plan, split_result.assignment, split_result.checks)


def _rights_of_exported_analyzers(program: Program) -> set[Right]:
    """A release rests on the right under which an analyzer made a stream in it, so a withdrawal recalls it."""
    names = {stream.partition(".")[0] for stream in program.export.named_streams}
    return {analyzer.right for name, analyzer in estimators().items() if name in names and analyzer.right}


def _streamed_digest(*values: object) -> str:
    """Return the same as `digest_of`, but serialize long lists in batches to save memory."""
    hasher = hashlib.sha256()
    for before, value in zip("[" + "," * (len(values) - 1), values, strict=True):
        hasher.update(before.encode())
        if isinstance(value, list) and value:
            for number, batch in enumerate(batched(value, 1000)):
                hasher.update((("," if number else "[") + canonical(batch)[1:-1]).encode())
            hasher.update(b"]")
        else:
            hasher.update(canonical(value).encode())
    hasher.update(b"]")
    return hasher.hexdigest()


def _empty_release_message(
    program: str, where: Mapping[str, str], excluded: Sequence[Excluded], is_selection: bool
) -> str:
    if not excluded and is_selection:
        return "The release would be empty, as no episode is selected."
    if not excluded:
        chosen = " with " + " and ".join(f"{key}={value}" for key, value in where.items()) if where else ""
        return (
            f"The release would be empty: the program `{program}` has no capture{chosen}. `egodata status` lists them."
        )
    reasons = some_of((f"{exclusion.capture}: {exclusion.reason}" for exclusion in excluded), 20, "\n  ")
    return f"The release would be empty, as every capture is left out:\n  {reasons}"


def _add_episodes(
    parts: Mapping[Split, list[ReleasedEpisode]],
    state: CaptureState,
    grid: Grid,
    episode_splits: SplitsAndGroups,
    robot: str | None,
) -> None:
    """Append the capture's episodes to their splits, dividing any that is longer than `LONGEST_PART_S`."""
    longest = LONGEST_PART_S * grid.rate_hz
    for episode in state.episodes:
        count, (split, group) = -(-episode.steps * longest.denominator // longest.numerator), episode_splits[episode.id]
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
                    moment
                    for moment in episode.moments
                    if count == 1 or first <= grid.first_step_from(moment.at_ns) < end
                ),
                review=episode.review.verdict,
            )
            parts[split].append(part)


def _vocabulary(program: Program, views: Mapping[str, View]) -> tuple[str, ...]:
    """Return the commands in index order: the program's own, whose indices are stable, and then the rest sorted."""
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


def _unexported_field_notes(views: Mapping[str, View]) -> Iterator[str]:
    if fields := sorted({name for view in views.values() for name in view.unexported_fields}):
        yield f"Fields of the action rows that are not exported in `action`: {some_of(fields, 50)}."
