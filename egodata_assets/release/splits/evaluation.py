"""Frozen evaluation sets. No program trains again on their episodes, or on the values that they hold out."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from egodata_assets.core.errors import EgodataError, UsageError, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs.spec import SplitClaim
from egodata_assets.core.records.base import NAME_RULE, is_name, now
from egodata_assets.core.records.release import EvaluationSet, Plan, Split
from egodata_assets.core.records.row_tables import table_of
from egodata_assets.core.records.state import CaptureState
from egodata_assets.release.facts.links import link_columns
from egodata_assets.release.facts.schema import SCHEMA
from egodata_assets.release.splits.links import as_hex, from_hex
from egodata_assets.release.splits.members import Members
from egodata_assets.release.splits.membership import COLUMNS, CaptureIndex, members_of

_FOLDER = "decisions/evaluations"


def evaluation_sets(lake: Lake) -> list[EvaluationSet]:
    """Return every frozen evaluation set in the lake."""
    return lake.map(lambda entry: lake.require(entry.key, EvaluationSet), lake.store.list(_FOLDER))


def frozen_members(members: Members, evaluation: EvaluationSet) -> pl.Series:
    """Return the members that are linked to a frozen set, by the keys that the set held out when it was frozen."""
    own = members.links(SplitClaim(hold_out=evaluation.hold_out))
    links = pl.concat([own, members.capture_links, members.copy_links["member", "link"]])
    return links.filter(pl.col("link").is_in(from_hex(evaluation.links).implode()))["member"].unique()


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
        if other.episodes.where(pl.col("id").is_in(ids), pl.col("split") != Split.TEST)
    ]:
        raise EgodataError(f"Part of this test split is trained on in {some_of(trained)}. Freeze another version.")

    def read(capture: str) -> tuple[str, dict[str, Any]]:
        state = lake.require(plan.pinned[capture].state, CaptureState)
        in_test = tuple(episode for episode in state.episodes if episode.id in ids)
        return state.manifest.plain().get("build", ""), link_columns(state.model_copy(update={"episodes": in_test}))

    stated, rows = zip(*lake.map(read, dict.fromkeys(episode.capture for episode in episodes)), strict=True)
    claim = SplitClaim(hold_out=plan.hold_out, by=plan.split_by)
    builds = sorted(set(stated))
    if not build and (len(builds) > 1 or not builds[0]):
        raise UsageError(
            "The test captures do not all state the same `build`. "
            "Give the engine's or the rig's build with --build TEXT."
        )
    members = members_of(
        table_of(rows, {name: SCHEMA[name] for name in ("id", *COLUMNS)}), claim, (), CaptureIndex(lake)
    )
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
        links=tuple(as_hex(members.links(claim)["link"].unique().sort())),
        by=by.strip(),
        at=now(),
    )
    stored = lake.get_or_create(f"{_FOLDER}/{name}.json", frozen)
    if stored.model_dump(exclude={"by", "at"}) != frozen.model_dump(exclude={"by", "at"}):
        raise EgodataError(
            f"The evaluation set {name} already exists with different contents, from {stored.release}. Give a new name."
        )
    return stored
