"""Keeps the best share of each task in train. Held-out episodes are neither filtered nor looked at."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict

import polars as pl

from egodata_assets.core.errors import UsageError, counted
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Program
from egodata_assets.core.programs.curation import as_share
from egodata_assets.core.records.release import Curation, Excluded, Plan, Purpose, ScoreReason, Split
from egodata_assets.core.records.reviews import Verdict
from egodata_assets.core.records.state import Episode
from egodata_assets.curation.demonstration_loading import PartialState, load_demonstrations, read_each
from egodata_assets.curation.demonstrations import Demonstration, in_common_units
from egodata_assets.curation.scoring import measures, scores
from egodata_assets.curation.scoring.cohort import task_key
from egodata_assets.release.selection import Selection

LOW_SCORE = "low_score"


def parse_keep(written: str | float | None) -> float | None:
    """Return the share that was asked for, such as `0.7` or `70%`, as a number. Raise UsageError if it is not one."""
    try:
        return None if written is None else as_share(written)
    except ValueError as error:
        raise UsageError(f"The share to keep {error}") from None


def share_to_keep(keep: float | None, program: Program, purpose: Purpose) -> float | None:
    """Return the share in force, or None for all. The program's is for its main set, as the others want failures."""
    share = keep or (program.curation.keep if purpose is Purpose.MAIN else None)
    return None if share == 1 else share


def keep_best(lake: Lake, selection: Selection, share: float) -> tuple[Curation, list[Excluded]]:
    """Score the train episodes among themselves, and return a summary and those that are left out."""
    in_train = selection.only(pl.col("split") == Split.TRAIN)
    train, approved = set(in_train.episodes["episode"]), set[str]()

    def load(location: str) -> list[Demonstration]:
        state = lake.require(location, PartialState)
        episodes = [episode for episode in state.episodes if episode.id in train]
        approved.update(episode.id for episode in episodes if _is_vouched_for(episode))
        return load_demonstrations(lake, state, episodes)

    locations = in_train.columns("state")["state"].to_list()
    demonstrations = [demonstration for loaded in read_each(lake, load, locations) for demonstration in loaded]
    ranked = scores.score_demonstrations(in_common_units(demonstrations)) if demonstrations else []
    below = train - scores.best_share(demonstrations, ranked, share) if demonstrations else set()
    vouched = below & approved
    excluded = [_exclusion(score, share) for score in ranked if score.episode in below and score.episode not in vouched]
    tasks = Counter(task_key(demonstration.task) for demonstration in demonstrations)
    summary = Curation(
        keep=share,
        version=measures.VERSION,
        episodes=len(train),
        left_out=len(excluded),
        kept_by_people=len(vouched),
        unscored=sum(score.score is None and score.episode not in below for score in ranked),
        alone_in_task=list(tasks.values()).count(1),
    )
    return summary, excluded


def scored_out(plan: Plan) -> list[Excluded]:
    """Return the episodes that a plan left out by their score, worst first."""
    return sorted(plan.excluded.where(code=LOW_SCORE), key=lambda exclusion: exclusion.score or 0)


def summary_of(curation: Curation) -> str:
    """Return what the share came to, in sentences."""
    vouched = f" It also keeps {counted(curation.kept_by_people, 'episode')} that a person approved or restored."
    return (
        f"Train keeps the best {curation.keep * 100:g}% of each task by score, which leaves out {curation.left_out:,} "
        f"of {counted(curation.episodes, 'episode')}.{vouched * bool(curation.kept_by_people)} "
        "Validation and test are not filtered."
    )


def curation_notes(curation: Curation | None) -> Iterator[str]:
    """Yield a warning for each reason why train may keep more than its share."""
    if curation and curation.unscored:
        yield (
            f"Train keeps {counted(curation.unscored, 'episode')} that could not be scored, for want of valid steps "
            "with a state or an action."
        )
    if curation and curation.alone_in_task:
        yield (
            f"Train keeps {counted(curation.alone_in_task, 'episode')} whose task no other train episode has. If tasks "
            "differ only in wording, `egodata tasks` lists them to be unified."
        )


def _is_vouched_for(episode: Episode) -> bool:
    return episode.is_restored or episode.review.verdict is Verdict.APPROVED


def _exclusion(score: scores.Score, share: float) -> Excluded:
    scored = "it" if score.score is None else f"with a score of {score.score:.2f}, it"
    reasons = "".join(f" {reason.message}" for reason in score.reasons)
    return Excluded(
        capture=score.capture,
        episode=score.episode,
        code=LOW_SCORE,
        reason=f"episode {score.episode}: {scored} is outside the {share * 100:g}% kept of its task.{reasons}",
        score=score.score,
        reasons=tuple(ScoreReason(**asdict(reason)) for reason in score.reasons),
    )
