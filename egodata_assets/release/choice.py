"""Which of a sound capture's episodes a release takes: by their outcome, their reviews and their labels."""

from collections.abc import Iterator, Sequence

import polars as pl

from egodata_assets.capture import sampling
from egodata_assets.capture.annotations.stage import ANNOTATIONS, annotations_of
from egodata_assets.capture.episodes.reviews import is_within
from egodata_assets.capture.signals.take import ACTION
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Program
from egodata_assets.core.records.release import Excluded, Purpose
from egodata_assets.core.records.reviews import Verdict
from egodata_assets.core.records.rights import Right
from egodata_assets.core.records.state import CaptureState, Episode


def chosen(lake: Lake, program: Program, purpose: Purpose, state: CaptureState) -> tuple[CaptureState, list[Excluded]]:
    """The capture with the episodes that are taken. Without the right to annotate, it goes without its labels."""
    policy, kept, excluded = program.labels, [], []
    standings = annotations_of(lake, state).labels if policy.only_with or policy.without else ()
    has_actions = bool(state.layout and ACTION in state.layout.features)
    for episode in state.episodes:
        texts = {each.label.title for each in standings if each.is_usable and is_within(each.label, episode.bounds)}
        if why := next(_objections(program, purpose, episode, has_actions, texts), None):
            reason = f"episode {episode.id}: {why[1]}"
            excluded.append(Excluded(capture=state.id, episode=episode.id, code=why[0], reason=reason))
        else:
            kept.append(episode)
    may_ship = Right.ANNOTATE in state.eligibility.held
    records = {name: key for name, key in state.records.items() if may_ship or name != ANNOTATIONS}
    return state.model_copy(update={"episodes": tuple(kept), "records": records}), excluded


def _objections(
    program: Program, purpose: Purpose, episode: Episode, has_actions: bool, texts: set[str]
) -> Iterator[tuple[str, str]]:
    route, review, course = program.route(episode.course, has_actions), episode.review, episode.course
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
    if program.review.required == "all" and review.verdict is not Verdict.APPROVED:
        yield "unreviewed", "the program requires its review. Run `egodata review`."
    if unwanted := sorted(texts & set(program.labels.without)):
        yield "filtered", f"it has the label “{unwanted[0]}”, which is under the program's `labels.without`."
    if program.labels.only_with and not texts & set(program.labels.only_with):
        yield "filtered", "it has none of the labels under the program's `labels.only_with`."


def open_reviews(program: Program, catalog: pl.DataFrame, states: Sequence[CaptureState]) -> str | None:
    """What the program wants settled before any of these is released."""
    disputed = [f"{each.id} ({each.labelled.disputes})" for each in states if each.labelled.disputes]
    if disputed and program.review.disagreement == "block":
        return f"annotators disagree in {some_of(disputed)}. Settle that in `egodata review`."
    if program.review.required == "sample":
        taken = {episode.id for state in states for episode in state.episodes}
        drawn = sampling.draw(catalog.filter(pl.col("program") == program.name), program.review)
        if owed := [
            e.episode for e in drawn if e.is_sampled and e.verdict is Verdict.UNVERIFIED and e.episode in taken
        ]:
            return (
                f"the review of {counted(len(owed), 'sampled episode')} is open: {some_of(owed)}. Run `egodata review`."
            )
    return None
