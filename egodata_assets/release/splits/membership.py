"""Makes the members of a split from the facts: each one's keys, relatives, copies and ancestors."""

import json
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

import polars as pl

from egodata_assets import catalog
from egodata_assets.capture.ledger import stems_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs.spec import SplitClaim
from egodata_assets.core.records.manifest import person_key
from egodata_assets.core.records.provenance import ProvenanceKind
from egodata_assets.core.records.row_tables import positions_in
from egodata_assets.release.facts.links import OF_EPISODES
from egodata_assets.release.facts.schema import LINK_DETAILS, LINKS
from egodata_assets.release.facts.table import Facts, state_keys
from egodata_assets.release.splits.links import MEMBER
from egodata_assets.release.splits.members import Members

COLUMNS = ("public_id", *LINKS)
DERIVED = [kind for kind in ProvenanceKind if kind.is_derived]
_PAIRS = dict.fromkeys(("member", "value"), pl.String)


class CaptureIndex:
    """An index of every capture in the lake, since members can be linked through captures outside their version."""

    def __init__(self, lake: Lake) -> None:
        self._lake = lake
        self.table = catalog.read(lake, ("id", "state", "public_id", "prints", "footage", "reworks"))

    @cached_property
    def episode_ids(self) -> pl.DataFrame:
        """Return each capture's `id` with the ids of its `episodes`."""
        ids = pl.col("episode_rows").list.eval(pl.element().struct.field("id"))
        return catalog.read(self._lake, ("id", "episode_rows")).select("id", episodes=ids)

    def episodes(self, captures: Collection[str]) -> dict[str, list[str]]:
        """Return the ids of these captures' episodes."""
        return dict(self.episode_ids.filter(pl.col("id").is_in(list(captures))).iter_rows()) if captures else {}

    def owners(self, names: Collection[str]) -> dict[str, str]:
        """Return the capture that each id of a capture or of an episode belongs to, if it is known."""
        stems = {name: stems_of(name) for name in names}
        wanted = list({stem for own in stems.values() for stem in own})
        rows = self.table.filter(pl.col("id").is_in(wanted) | pl.col("public_id").is_in(wanted))
        ids = dict(rows["public_id", "id"].iter_rows()) | {capture: capture for capture in rows["id"]}
        owners = {name: next((ids[stem] for stem in own if stem in ids), None) for name, own in stems.items()}
        return {name: owner for name, owner in owners.items() if owner}

    def rows(self, captures: Collection[str]) -> pl.DataFrame:
        """Return these captures' `id` and `COLUMNS`, as they were last judged."""
        wanted = state_keys(self.table.filter(pl.col("id").is_in(list(captures))))
        return Facts(self._lake, self.table["id", "state"], wanted).columns(wanted["id"], *COLUMNS)

    @cached_property
    def environments(self) -> dict[str, set[str]]:
        """Return the environments in which each seed was used."""
        by_seed: dict[str, set[str]] = {}
        texts = catalog.read(self._lake, ("id", "keys"))["keys"]
        for keys in map(json.loads, texts.filter(texts.str.contains('seed":', literal=True))):
            if seed := keys.get("replay_seed") or keys.get("seed"):
                by_seed.setdefault(seed, set()).add(person_key(keys.get("environment", "")))
        return by_seed


def members_of(
    rows: pl.DataFrame,
    claim: SplitClaim,
    copies: Collection[tuple[str, str]],
    captures: CaptureIndex,
    episodes: pl.DataFrame | None = None,
    other_keys: Collection[str] = (),
) -> Members:
    """Return the members for captures with an `id` and `COLUMNS`, given the pairs of captures that are copies.

    `episodes` names each `capture` and `episode` that is in the version, if not all are. Members have the keys that the
    claim holds out, and the `other_keys`.
    """
    keys = {part for key in (*claim.keys, *other_keys) for part in key.split("+")}
    maker = _Maker(claim, keys, copies, captures, rows["id"])
    members = maker.members(rows, episodes)
    if members.relatives.is_empty():
        return members
    ancestors, ancestry = _ancestors_of(members, maker, captures)
    return replace(members, keys=_with_inherited_keys(members, ancestors), ancestors=ancestors, ancestry=ancestry)


class _Maker:
    """Makes members out of captures' rows, whether those are in the version or not."""

    def __init__(
        self,
        claim: SplitClaim,
        keys: Collection[str],
        copies: Collection[tuple[str, str]],
        captures: CaptureIndex,
        in_version: pl.Series,
    ) -> None:
        self._is_by_episode, self._keys, self._captures = claim.by == "episode", list(keys), captures
        self._in_version = in_version
        pairs = [ordered for pair in copies for ordered in (pair, pair[::-1])]
        self._copied = pl.DataFrame(pairs, dict.fromkeys(("capture", "value"), pl.String), orient="row")

    def members(self, rows: pl.DataFrame, chosen: pl.DataFrame | None = None) -> Members:
        """Return the members of these captures, without their ancestors."""
        rows = rows.rename({"id": "capture"})
        episodes = _exploded(rows["capture", "episode_links"], "episode_links").unnest("episode_links")
        if chosen is not None:
            episodes = episodes.join(chosen.rename({"episode": "id"}), ("capture", "id"), "semi", maintain_order="left")
        texts = episodes["details"].unique()
        details = texts.str.json_decode(pl.Struct(LINK_DETAILS)).struct.unnest().with_row_index("details")
        episodes = episodes.with_columns(
            details=positions_in(texts, episodes["details"]), member="id" if self._is_by_episode else "capture"
        )
        sizes = episodes.group_by("member", "capture", maintain_order=True).agg(pl.col("frames").sum())
        table = rows["capture", "made_by", "is_real"].join(sizes, "capture", "left", maintain_order="left_right")
        table = table.with_columns(pl.col("member").fill_null(pl.col("capture")), pl.col("frames").fill_null(0))
        described = episodes["member", "details"].unique()

        def of_captures(values: pl.DataFrame) -> pl.DataFrame:
            return table["member", "capture"].join(values.drop_nulls(), "capture").drop("capture")

        def stated(key: str, column: str) -> pl.DataFrame:
            return of_captures(rows.select("capture", key=pl.lit(key), value=column))

        def of_episodes(column: str) -> pl.DataFrame:
            values = details.select("details", value=column).drop_nulls()
            values = _exploded(values, "value") if values["value"].dtype == pl.List else values
            return described.join(values, "details").drop("details").unique()

        def partly(key: str, has: pl.Expr) -> pl.DataFrame:
            both = described.join(details.select("details", has=has), "details")["member", "has"].unique()
            return both.filter(pl.col("member").is_duplicated(), "has").select("member", key=pl.lit(key))

        keys = _exploded(rows["capture", "keys"], "keys").unnest("keys").filter(pl.col("key").is_in(self._keys))
        own_keys = (
            of_episodes(key).select("member", key=pl.lit(key), value="value")
            for key in OF_EPISODES
            if key in self._keys
        )
        footage = stated("footage", "footage")
        shared = [] if self._is_by_episode else [footage, stated("session", "session")]
        written = pl.concat(
            [of_captures(_exploded(rows.select("capture", value="sources"), "value")), of_episodes("retries")]
        )
        relatives = [self._members_named(written)]
        if self._is_by_episode:
            relatives.append(of_episodes("overlaps").filter(pl.col("value").is_in(episodes["id"].implode())))
        return Members(
            table=table,
            partial_keys=pl.concat(
                [partly("task", pl.col("has_task")), partly("objects", pl.col("objects").list.len() > 0)]
            ),
            keys=pl.concat([of_captures(keys), *own_keys]),
            shared_values=pl.concat([*shared, of_captures(self._seeds(rows))]),
            capture_values=pl.concat([stated(MEMBER, "capture"), stated(MEMBER, "public_id"), footage]).unique(),
            episodes=episodes.select("member", value="id"),
            relatives=pl.concat(relatives).filter(pl.col("member") != pl.col("value")).unique(),
            copies=self._members_named(of_captures(self._copied)).unique(),
            ancestry=pl.DataFrame(schema=_PAIRS),
        )

    def _members_named(self, written: pl.DataFrame) -> pl.DataFrame:
        """Replace each `value` with the members that this id refers to.

        A capture outside the version also stands for its episodes, since either may have been assigned before.
        """
        if written.is_empty():
            return written
        names = written["value"].unique().to_list()
        owners = self._captures.owners(names)
        whole = (
            set() if self._is_by_episode else set(self._in_version.filter(self._in_version.is_in([*owners.values()])))
        )
        episodes = self._captures.episodes(set(owners.values()) - whole)

        def named(name: str) -> Collection[str]:
            if (capture := owners.get(name, name)) not in episodes or name not in owners:
                return [capture]
            matching = [episode for episode in episodes[capture] if f"{episode}.".startswith(f"{name}.")]
            is_a_part = self._is_by_episode and 0 < len(matching) < len(episodes[capture])
            return matching if is_a_part else [capture, *(matching or episodes[capture])]

        pairs = [(name, member) for name in names for member in named(name)]
        meant = pl.DataFrame(pairs, dict.fromkeys(("value", "meant"), pl.String), orient="row")
        return written.join(meant, "value").select("member", value="meant")

    def _seeds(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return each capture's seed with its environment. If it names none, it may be a replay in any that has it."""
        seeded = rows["capture", "seed", "environment"].drop_nulls("seed")
        others = [
            (capture, seed, environment)
            for capture, seed, _ in seeded.filter(environment="").iter_rows()
            for environment in self._captures.environments.get(seed, ())
        ]
        seeded = pl.concat([seeded, pl.DataFrame(others, seeded.schema, orient="row")])
        return seeded.select(
            "capture", key=pl.lit("replay_seed"), value=pl.concat_str("environment", "seed", separator="\n")
        )


def _exploded(table: pl.DataFrame, column: str) -> pl.DataFrame:
    return table.explode(column, empty_as_null=False, keep_nulls=False)


def _ancestors_of(members: Members, maker: _Maker, captures: CaptureIndex) -> tuple[Members | None, pl.DataFrame]:
    """Return the members' direct and indirect relatives outside the version, and which member has which."""
    is_outside = ~pl.col("value").is_in(members.names.implode())
    ancestry, reached, loaded = members.ancestry, members.relatives.filter(is_outside), list[pl.DataFrame]()
    ancestors, seen = None, set[str]()
    while not reached.is_empty():
        if new := set(captures.owners(reached["value"].unique().to_list()).values()) - seen:
            seen |= new
            loaded.append(captures.rows(new))
            ancestors = maker.members(pl.concat(loaded))
        if not ancestors:
            break
        reached = reached.filter(pl.col("value").is_in(ancestors.names.implode()))
        ancestry = pl.concat([ancestry, reached])
        further = reached.join(ancestors.relatives, left_on="value", right_on="member").select(
            "member", value="value_right"
        )
        reached = further.filter(is_outside).unique().join(ancestry, tuple(_PAIRS), "anti")
    return ancestors and ancestors.only(ancestry["value"]), ancestry


def _with_inherited_keys(members: Members, ancestors: Members | None) -> pl.DataFrame:
    """Return the members' keys. A derived capture inherits those of its sources that it does not state itself."""
    both = (members, *([ancestors] if ancestors else []))
    derived = pl.concat(each.table.filter(pl.col("made_by").is_in(DERIVED))["member"] for each in both)
    sources = pl.concat(each.relatives for each in both).filter(pl.col("member").is_in(derived.implode()))
    sources = sources.rename({"value": "source"})
    stated = known = new = pl.concat(each.keys for each in both)
    while not new.is_empty():
        passed_on = sources.join(new, left_on="source", right_on="member").drop("source").unique()
        new = passed_on.join(stated, ("member", "key"), "anti").join(known, known.columns, "anti")
        known = pl.concat([known, new])
    return known.filter(pl.col("member").is_in(members.names.implode()))
