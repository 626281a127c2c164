"""Which of a sound capture's episodes a release takes: by their outcome, their reviews and their labels."""

from collections.abc import Iterator, Sequence

import polars as pl

from egodata_assets import catalog
from egodata_assets.capture import ledger
from egodata_assets.capture.annotations.builder import ANNOTATIONS, annotations_of
from egodata_assets.capture.annotations.history import LabelHistory
from egodata_assets.capture.annotations.reviews import LabelReviews, in_force
from egodata_assets.capture.episodes.reviews import failed_as_it_was, is_within
from egodata_assets.capture.streams.take import ACTION
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Program
from egodata_assets.core.programs.spec import ReviewPolicy
from egodata_assets.core.records.release import Excluded, Plan, Purpose
from egodata_assets.core.records.reviews import Review, Verdict
from egodata_assets.core.records.rights import Right
from egodata_assets.core.records.state import CaptureState, Episode
from egodata_assets.pipeline import review_sample


def chosen(lake: Lake, program: Program, purpose: Purpose, state: CaptureState) -> tuple[CaptureState, list[Excluded]]:
    """The capture with the episodes that are taken. Without the right to annotate, it goes without its labels."""
    policy, kept, excluded = program.labels, [], []
    standings = annotations_of(lake, state).labels if policy.only_with or policy.without else ()
    has_actions = bool(state.layout and ACTION in state.layout.features)
    may_ship = Right.ANNOTATE in state.eligibility.held
    routes = {course: program.route(course, has_actions) for course in {each.course for each in state.episodes}}
    for episode in state.episodes:
        texts = {each.label.title for each in standings if each.is_usable and is_within(each.label, episode.bounds)}
        if why := next(_objections(program, purpose, episode, routes[episode.course], texts, may_ship), None):
            reason = f"episode {episode.id}: {why[1]}"
            excluded.append(Excluded(capture=state.id, episode=episode.id, code=why[0], reason=reason))
        else:
            kept.append(episode)
    records = {name: key for name, key in state.records.items() if may_ship or name != ANNOTATIONS}
    return state.model_copy(update={"episodes": tuple(kept), "records": records}), excluded


def _objections(
    program: Program, purpose: Purpose, episode: Episode, route: Sequence[Purpose], texts: set[str], may_annotate: bool
) -> Iterator[tuple[str, str]]:
    review, course = episode.review, episode.course
    if purpose not in route:
        what = {"failure": "it is a failure", "recovered": "it has a recovery or a takeover"}.get(
            course, f"its outcome is {course}"
        )
        where = f"Build it with --for {route[-1]}, or give" if route else "Give"
        yield (
            "routed",
            f"{what}, and not for the {purpose} set. {where} the program `routes: {{{course}: [{purpose}]}}`.",
        )
    if review.verdict.bars:
        yield str(review.verdict), f"{review.reason}."
    if program.review.required != "none" and review.verdict is not Verdict.APPROVED and not may_annotate:
        yield "unreviewed", "the program requires a review, and that needs the right to annotate."
    if program.review.required == "all" and review.verdict is not Verdict.APPROVED:
        yield "unreviewed", "the program requires its review. Run `egodata review`."
    if unwanted := sorted(texts & set(program.labels.without)):
        yield "filtered", f"it has the label “{unwanted[0]}”, which is under the program's `labels.without`."
    if program.labels.only_with and not texts & set(program.labels.only_with):
        yield "filtered", "it has none of the labels under the program's `labels.only_with`."


def open_reviews(lake: Lake, program: Program, states: Sequence[CaptureState]) -> str | None:
    """What the program wants settled before any of these is released."""
    disputed = [f"{each.id} ({each.labelled.disputes})" for each in states if each.labelled.disputes]
    if disputed and program.review.disagreement == "block":
        return f"annotators disagree in {some_of(disputed)}. Settle that in `egodata review`."
    if program.review.required == "sample":
        table = catalog.read(lake)
        taken = {episode.id for state in states for episode in state.episodes}
        sources = (table.filter(pl.col("program") == name) for name in dict.fromkeys((program.name, *program.draws_on)))
        drawn = [each for rows in sources for each in review_sample.draw(rows, program.review)]
        if owed := [
            e.episode for e in drawn if e.is_sampled and e.verdict is Verdict.UNVERIFIED and e.episode in taken
        ]:
            return (
                f"the review of {counted(len(owed), 'sampled episode')} is open: {some_of(owed)}. Run `egodata review`."
            )
    return None


def objections_since(lake: Lake, program: Program | None, plan: Plan, current: Sequence[CaptureState]) -> Iterator[str]:
    """What has been learnt of a built version's episodes. They are found by their time, since ids can be cut anew."""
    released = {name for each in plan.episodes for name in (each.id, each.part_of)}
    policy, taken = program.review if program else ReviewPolicy(), []
    for state in current:
        pinned = plan.pinned[state.id]
        built = lake.require(pinned.state, CaptureState)
        as_built = [each for each in built.episodes if each.id in released]
        now = [each for each in state.episodes if any(is_in_part(each, was) for was in as_built)]
        taken.append(state.model_copy(update={"episodes": tuple(now)}))
        faults = [f"{each.id}: {each.review.reason}" for each in now if each.review.verdict.bars]
        decided = lake.history(ledger.reviews(state.id), Review)
        faults += [
            f"{e.id}, as it was built, failed {check}"
            for e in as_built
            for check in failed_as_it_was(e, built.footage, decided, policy)
        ]
        if policy.required == "all":
            approved = [each.review.seen for each in (*now, *as_built) if each.review.verdict is Verdict.APPROVED]
            faults += [
                f"{e.id} lacks the review that the program requires" for e in as_built if e.review.seen not in approved
            ]
        if pinned.annotations and Right.ANNOTATE not in state.eligibility.held:
            faults.append(f"it has labels of {state.id}, and the right to annotate is gone")
        elif pinned.annotations:
            faults += [
                f"the label “{title}” of {state.id} was taken back"
                for title in _taken_back(lake, built, as_built, decided)
            ]
        if faults:
            yield f"episodes in it are no longer sound. Build a new version.\n  {some_of(faults, 20, '\n  ')}"
        has_actions = ACTION in plan.layout.features
        if routed := [e.id for e in now if program and plan.purpose not in program.route(e.course, has_actions)]:
            yield f"the program now keeps {some_of(routed)} out of the {plan.purpose} set. Build a new version."
    if program and (owed := open_reviews(lake, program, taken)):
        yield owed


def is_in_part(episode: Episode, other: Episode) -> bool:
    """By more than a quarter of the shorter, since neighbours may brush each other."""
    return episode.bounds.share_of_shorter(other.bounds) > 0.25


def _taken_back(lake: Lake, built: CaptureState, episodes: Sequence[Episode], reviews: Sequence[Review]) -> list[str]:
    history = LabelHistory.of(lake, built.id)
    reviewed = LabelReviews(history, in_force(reviews))
    retracted = {each for batch in history.batches for each in batch.retracts}
    return [
        each.label.title
        for each in annotations_of(lake, built).labels
        if each.is_usable and (reviewed.rejections(each.label) or each.label.id in retracted)
        if any(is_within(each.label, episode.bounds) for episode in episodes)
    ]
