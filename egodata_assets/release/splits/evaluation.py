"""Frozen evaluation sets. What is in one, and what it holds out, is never trained on again by any program."""

from collections.abc import Sequence

from egodata_assets.core.errors import EgodataError, UsageError, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs.spec import SplitClaim
from egodata_assets.core.records.base import NAME_RULE, is_name, now
from egodata_assets.core.records.release import EvaluationSet, Plan, Split
from egodata_assets.core.records.state import CaptureState
from egodata_assets.release.splits.members import Captures, Member, link, members_of

_FOLDER = "decisions/evaluations"


def evaluation_sets(lake: Lake) -> list[EvaluationSet]:
    return [lake.require(entry.key, EvaluationSet) for entry in lake.store.list(_FOLDER)]


def is_frozen(member: Member, evaluation: EvaluationSet) -> bool:
    """By the keys that the set was held out on, whatever the claim is now."""
    claim = SplitClaim(hold_out=evaluation.hold_out)
    others = (*member.whole, *(("member", each) for each in member.copies))
    return not evaluation.linked.isdisjoint([*member.links(claim), *(link(*each) for each in others)])


def freeze(
    lake: Lake, plan: Plan, others: Sequence[Plan], name: str, *, metric: str, seed: int, build: str | None, by: str
) -> EvaluationSet:
    """Of a version's test split. `others` are all the versions in the lake."""
    if not is_name(name) or not metric.strip() or not by.strip():
        raise UsageError(f"An evaluation set has a name, a metric and who froze it. {NAME_RULE}")
    if not (episodes := plan.by_split().get(Split.TEST)):
        raise EgodataError(f"{plan.program}@{plan.version} has no test split to freeze. Its card says why.")
    ids = {name for each in episodes for name in (each.id, each.part_of)}
    if trained := [
        f"{p.program}@{p.version}" for p in others if any(e.id in ids and e.split != Split.TEST for e in p.episodes)
    ]:
        raise EgodataError(f"Part of this test split is trained on in {some_of(trained)}. Freeze another version's.")
    states = [
        lake.require(plan.pinned[each].state, CaptureState) for each in dict.fromkeys(e.capture for e in episodes)
    ]
    states = [s.model_copy(update={"episodes": tuple(e for e in s.episodes if e.id in ids)}) for s in states]
    claim = SplitClaim(hold_out=plan.hold_out, by=plan.split_by)
    builds = sorted({each.manifest.plain().get("build", "") for each in states})
    if not build and (len(builds) > 1 or not builds[0]):
        raise UsageError("Its captures do not all state one `build`. Name the engine's or the rig's with --build TEXT.")
    members = members_of(states, claim, (), Captures(lake))
    frozen = EvaluationSet(
        name=name,
        release=f"{plan.program}@{plan.version}",
        digest=plan.digest,
        episodes=tuple(each.id for each in episodes),
        build=build or builds[0],
        seed=seed,
        metric=metric.strip(),
        action=plan.layout.features.get("action"),
        rate_hz=plan.layout.rate_hz,
        hold_out=claim.keys,
        links=tuple(sorted({each for member in members for each in member.links(claim)})),
        by=by.strip(),
        at=now(),
    )
    stored = lake.get_or_create(f"{_FOLDER}/{name}.json", frozen)
    if stored.model_dump(exclude={"by", "at"}) != frozen.model_dump(exclude={"by", "at"}):
        raise EgodataError(f"The evaluation set {name} is frozen otherwise, from {stored.release}. Give a new name.")
    return stored
