"""Frozen evaluation sets. No program trains again on their episodes, or on the values that they hold out."""

from collections.abc import Sequence

from egodata_assets.core.errors import EgodataError, UsageError, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs.spec import SplitClaim
from egodata_assets.core.records.base import NAME_RULE, is_name, now
from egodata_assets.core.records.release import EvaluationSet, Plan, Split
from egodata_assets.core.records.state import CaptureState
from egodata_assets.release.splits.members import CaptureIndex, Member, link, members_of

_FOLDER = "decisions/evaluations"


def evaluation_sets(lake: Lake) -> list[EvaluationSet]:
    """Return every frozen evaluation set in the lake."""
    return [lake.require(entry.key, EvaluationSet) for entry in lake.store.list(_FOLDER)]


def is_frozen(member: Member, evaluation: EvaluationSet) -> bool:
    """Return whether a member is linked to a frozen set, by the keys that the set held out when it was frozen."""
    claim = SplitClaim(hold_out=evaluation.hold_out)
    others = (*member.capture_values, *(("member", copy) for copy in member.copies))
    return not evaluation.linked.isdisjoint([*member.links(claim), *(link(*pair) for pair in others)])


def freeze(
    lake: Lake, plan: Plan, others: Sequence[Plan], name: str, *, metric: str, seed: int, build: str | None, by: str
) -> EvaluationSet:
    """Freeze a version's test split as a named evaluation set. `others` are the plans of all versions in the lake."""
    if not is_name(name) or not metric.strip() or not by.strip():
        raise UsageError(f"An evaluation set needs a name, a metric and the person who freezes it. {NAME_RULE}")
    if not (episodes := plan.by_split().get(Split.TEST)):
        raise EgodataError(f"{plan.program}@{plan.version} has no test split to freeze. Its card says why.")
    ids = {name for episode in episodes for name in (episode.id, episode.part_of)}
    if trained := [
        f"{other.program}@{other.version}"
        for other in others
        if any(episode.id in ids and episode.split != Split.TEST for episode in other.episodes)
    ]:
        raise EgodataError(f"Part of this test split is trained on in {some_of(trained)}. Freeze another version.")
    states = [
        lake.require(plan.pinned[capture].state, CaptureState)
        for capture in dict.fromkeys(episode.capture for episode in episodes)
    ]
    states = [
        state.model_copy(update={"episodes": tuple(episode for episode in state.episodes if episode.id in ids)})
        for state in states
    ]
    claim = SplitClaim(hold_out=plan.hold_out, by=plan.split_by)
    builds = sorted({state.manifest.plain().get("build", "") for state in states})
    if not build and (len(builds) > 1 or not builds[0]):
        raise UsageError(
            "The test captures do not all state the same `build`. "
            "Give the engine's or the rig's build with --build TEXT."
        )
    members = members_of(states, claim, (), CaptureIndex(lake))
    frozen = EvaluationSet(
        name=name,
        release=f"{plan.program}@{plan.version}",
        digest=plan.digest,
        episodes=tuple(episode.id for episode in episodes),
        build=build or builds[0],
        seed=seed,
        metric=metric.strip(),
        action=plan.layout.features.get("action"),
        rate_hz=plan.layout.rate_hz,
        hold_out=claim.keys,
        links=tuple(sorted({key for member in members for key in member.links(claim)})),
        by=by.strip(),
        at=now(),
    )
    stored = lake.get_or_create(f"{_FOLDER}/{name}.json", frozen)
    if stored.model_dump(exclude={"by", "at"}) != frozen.model_dump(exclude={"by", "at"}):
        raise EgodataError(
            f"The evaluation set {name} already exists with different contents, from {stored.release}. Give a new name."
        )
    return stored
