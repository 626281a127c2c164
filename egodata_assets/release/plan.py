"""Plans what goes into a release, from the verdicts in the lake and the current rights."""

import json
import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import polars as pl

from egodata_assets.analyzers.registry import estimators
from egodata_assets.capture.annotations.history import guidelines_of
from egodata_assets.core.errors import EgodataError, counted, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Program, Programs
from egodata_assets.core.records.checks import Check
from egodata_assets.core.records.release import Excluded, Plan, Purpose, Waiver
from egodata_assets.core.records.rights import Right, Use
from egodata_assets.core.runtime import without_collecting_garbage
from egodata_assets.pipeline import cross_program, saved_searches
from egodata_assets.pipeline.where import Matches
from egodata_assets.release import episode_selection, keeping, omissions, plan_rows, transfer, withdrawals
from egodata_assets.release.agreement import refuse_disagreeing_sources
from egodata_assets.release.capture_selection import eligible_captures, wanted_captures
from egodata_assets.release.credits import credits_of, license_notes
from egodata_assets.release.errors import EmptyReleaseError, ReleaseBlockedError
from egodata_assets.release.exclusions import Exclusions
from egodata_assets.release.label_summary import LabelSummary
from egodata_assets.release.lags import lag_notes
from egodata_assets.release.layouts import common_layout, conversion_notes, refuse_mixed_architectures
from egodata_assets.release.selection import Cohort, Selection
from egodata_assets.release.splits import splitting
from egodata_assets.release.splits.assignment import Assignment

# Program settings that the card shows. They are in the digest, so a version cannot change them.
_CARD_SETTINGS = {"task", "environment", "embodiment", "observes", "predicts", "must_be_measured", "may_be_estimated"}
_CARD_SETTINGS |= {"evaluation_claim", "controller", "limitations", "license"}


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
    excluded = Exclusions()
    candidates, wanted, named = wanted_captures(lake, programs, program, where, among, only, excluded)
    eligible = eligible_captures(lake, candidates, wanted, needed, waivers, excluded)
    selection = episode_selection.matching_episodes(candidates, eligible, named, excluded, is_exact=bool(only))
    selection = episode_selection.select_episodes(selection, eligible, program, purpose, excluded)
    disputes = eligible.filter(pl.col("disputes") > 0, pl.col("id").is_in(selection.ids.implode()))["id", "disputes"]
    try:
        episode_selection.check_reviews_complete(lake, program, dict(disputes.rows()), selection.episodes["episode"])
    except ReleaseBlockedError as error:
        raise EgodataError(f"The release cannot be built yet: {error}") from None
    refuse_mixed_architectures(program, selection.cohorts)
    common_layout(lake, program, selection.cohorts)  # report incompatible layouts before any error about splits
    measured_lags = lag_notes(lake, selection, excluded.rows)
    split_result = splitting.split(lake, program, selection, excluded, splitting.inherited_programs(programs, program))
    selection, curation = split_result.selection, None
    if share := keeping.share_to_keep(keep, program, purpose):
        curation, scored_out = keeping.keep_best(lake, selection, share)
        excluded.add_records(scored_out)
        selection = selection.only(~pl.col("episode").is_in([exclusion.episode for exclusion in scored_out]))
    if not (layout := common_layout(lake, program, cohorts := selection.cohorts)):
        raise EmptyReleaseError(_empty_release_message(name, where, excluded.rows, only is not None), excluded.rows)
    refuse_disagreeing_sources(lake, program, selection, layout)
    commands, labelled = _vocabulary(program, cohorts), LabelSummary.of(selection)
    episodes = plan_rows.released_episodes(selection, program)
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
    credited = credits_of(cohorts)
    if licensed := [credit for credit in credited if credit.license or credit.commit]:
        settings["credits"] = licensed
    av1_frames = sum(cohort.frames for cohort in cohorts if cohort.traits.is_av1)
    codec = settings["export"]["codec"] = program.export.codec_for(av1_frames / sum(c.frames for c in cohorts))
    sources, listed = plan_rows.sources_as_json(selection, needed), plan_rows.episodes_as_json(episodes)
    digest = plan_rows.digest_of_plan(
        name, formats, settings, use, needed, layout, commands, sources, listed, purpose, guideline
    )
    captures = plan_rows.pinned_captures(selection, needed)
    privacies = (
        json.loads(kinds) for kinds in selection.columns("unredacted")["unredacted"].unique(maintain_order=True)
    )
    plan = Plan(
        program=name,
        version=version,
        digest=digest,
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
        captures=captures,
        episodes=episodes,
        excluded=excluded.rows,
        notes=(
            *split_result.assignment.notes,
            *_unexported_field_notes(cohorts),
            *conversion_notes(layout, cohorts),
            *omissions.lossy_mask_notes(layout),
            *(
                f"No capture has `{key}`, so it is left out."
                for key in program.export.optional
                if key not in layout.keys
            ),
            *_identifying_name_notes(selection, "parquet" in formats),
            *license_notes(credited, needed),
            *labelled.notes,
            *measured_lags,
            *keeping.curation_notes(curation),
        ),
        credits=credited,
        omissions=omissions.omissions_of(cohorts, formats),
        purpose=purpose,
        curation=curation,
        search=search,
        is_selection=only is not None,
        labels=labelled.counts,
        has_language=labelled.has_language,
        guideline=guideline,
        mixture=transfer.mixture_of(cohorts, program),
        waivers={kind: waivers[kind] for kinds in privacies for kind in kinds},
    )
    transfer.check_route_requirements(plan, program, cohorts)
    omissions.refuse_if_state_or_actions_are_lost(cohorts, program)
    return ResolvedPlan(plan, split_result.assignment, split_result.checks)


def _rights_of_exported_analyzers(program: Program) -> set[Right]:
    """A release rests on the right under which an analyzer made a stream in it, so a withdrawal recalls it."""
    names = {stream.partition(".")[0] for stream in program.export.named_streams}
    return {analyzer.right for name, analyzer in estimators().items() if name in names and analyzer.right}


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


def _vocabulary(program: Program, cohorts: Sequence[Cohort]) -> tuple[str, ...]:
    """Return the commands in index order: the program's own, whose indices are stable, and then the rest sorted."""
    seen = {command for cohort in cohorts for command in cohort.traits.commands}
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


def _unexported_field_notes(cohorts: Sequence[Cohort]) -> Iterator[str]:
    if fields := sorted({name for cohort in cohorts for name in cohort.traits.unexported_fields}):
        yield f"Fields of the action rows that are not exported in `action`: {some_of(fields, 50)}."


def _identifying_name_notes(selection: Selection, has_streams: bool) -> Iterator[str]:
    """Yield a note for each kind of identifier that exported names contain."""
    captures = defaultdict[str, set[str]](set)
    for cohort in selection.cohorts:
        for key in cohort.traits.mentioned_beside_parquet if has_streams else cohort.traits.mentioned:
            captures[key].update(cohort.captures)
    mentioned = (
        selection.details.select("mentioned").with_row_index("details").explode("mentioned", empty_as_null=False)
    )
    in_ids = selection.episodes["capture", "details"].join(mentioned, "details").group_by("mentioned")
    for key, ids in in_ids.agg(pl.col("capture").unique()).iter_rows():
        captures[key].update(ids)
    for key, ids in sorted(captures.items()):
        yield f"In {counted(len(ids), 'capture')}, an id, a command or a stream's name contains its {key}."
