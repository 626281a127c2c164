"""The columns of the facts. What many captures have in common is one JSON text, which a plan parses once."""

import polars as pl

from egodata_assets.core.records.base import Record
from egodata_assets.core.records.provenance import ProvenanceKind
from egodata_assets.core.records.release import PinnedCapture, ReleasedEpisode
from egodata_assets.core.records.rights import Right
from egodata_assets.core.records.row_tables import schema_of

OWN_ID = "\x01"  # stands for a capture's id in a text, so that many captures can share it
_TEXT, _TEXTS, _INTEGER = pl.String(), pl.List(pl.String), pl.Int64()


class Traits(Record):
    """What a capture is likely to have in common with many others, apart from its layout."""

    embodiment: str | None
    is_retargeted: bool
    is_av1: bool
    made_by: ProvenanceKind | None
    architecture: str | None  # of a game session, and empty if that states none
    commands: tuple[str, ...]
    unexported_fields: tuple[str, ...]
    omitted: tuple[tuple[str, str], ...]  # each a name and a reason
    omitted_beside_parquet: tuple[tuple[str, str], ...]
    lost: dict[str, tuple[str, ...]]  # the streams of the `state` and of the `action` that no feature has
    unread_actions: tuple[str, ...]
    streams: tuple[tuple[bool, str], ...]  # those with columns, each after whether it is no action
    credit: tuple[str | None, str | None, str | None, str | None] | None  # dataset, licence, robot and commit
    mentioned: tuple[str, ...]  # the kinds of identifier that its exported names contain
    mentioned_beside_parquet: tuple[str, ...]
    are_labels_withheld: bool
    is_disputed: bool


# Where the row came from. It holds for as long as these stay as they were.
BASIS = {
    "id": _TEXT,
    "state": _TEXT,  # its key
    "method": _TEXT,  # a digest of the code and of the key for pseudonyms
    "decisions": _INTEGER,  # how many there were about the capture
    "logs": _TEXTS,  # the other folders that its rights and provenance rest on
    "logged": _INTEGER,  # how many entries those had together
    "until": pl.Datetime("us", "UTC"),  # when a right expires
}
# What may keep the whole capture out.
ELIGIBILITY = {
    "has_missed_a_decision": pl.Boolean(),
    "held_as": _TEXT,
    "held_because": _TEXT,
    "held_by": _TEXT,  # the checks, as JSON
    "obstacles": _TEXT,  # to its rights, as JSON
    "privacy_blocker": _TEXT,
    "unredacted": _TEXT,  # the kinds, as JSON
    "name_fault": _TEXT,
    "is_unmapped": pl.Boolean(),
    "damage": _TEXT,  # why its records cannot be read; such a row is never stored
    "may_annotate": pl.Boolean(),
    "has_actions": pl.Boolean(),
    "disputes": _INTEGER,
    "left_out": pl.List(pl.Struct(dict.fromkeys(("episode", "check", "reason"), _TEXT))),
}
# An episode that is too long for an export has a row for each of its parts.
SPAN = {"id": _TEXT, "first_step": _INTEGER, "frames": _INTEGER, "start_ns": _INTEGER}
_FROM_THE_PLAN = ("capture", "split", "group", "index", "retargeted_to")
RELEASED_DETAILS = {
    name: kind for name, kind in schema_of(ReleasedEpisode).items() if name not in (*SPAN, *_FROM_THE_PLAN)
}
DETAILS = RELEASED_DETAILS | {
    "part_of": _TEXT,
    "course": _TEXT,
    "review_reason": _TEXT,
    "has_language": pl.Boolean(),
    "mentioned": _TEXTS,
}
# What links it to others, with every value as `person_key` has it.
LINKS = {
    "footage": _TEXT,
    "prints": _TEXT,
    "keys": pl.List(pl.Struct({"key": _TEXT, "value": _TEXT})),
    "sources": _TEXTS,
    "session": _TEXT,
    "seed": _TEXT,
    "environment": _TEXT,
    "made_by": _TEXT,
    "is_real": pl.Boolean(),
    "episode_links": pl.List(pl.Struct({"id": _TEXT, "frames": _INTEGER, "details": _TEXT})),
}
LINK_DETAILS = {"task": _TEXTS, "objects": _TEXTS, "has_task": pl.Boolean(), "retries": _TEXT, "overlaps": _TEXTS}
PINNED = {name: kind for name, kind in schema_of(PinnedCapture).items() if name not in ("split", "group", "grants")}
SCHEMA = pl.Schema(
    {
        **BASIS,
        **ELIGIBILITY,
        **LINKS,
        **PINNED,
        **{f"grant_{right}": _TEXT for right in Right},  # as JSON
        "traits": _TEXT,
        "layout": _TEXT,
        "episodes": pl.List(pl.Struct({**SPAN, "details": _TEXT})),
        "titles": pl.List(pl.Struct({"episode": _TEXT, "title": _TEXT})),  # of the labels that can select episodes
        # How many labels of one layer, or estimated steps of one kind, lie in just these episodes.
        "label_counts": pl.List(pl.Struct({"episodes": _TEXTS, "layer": _TEXT, "step": _TEXT, "count": _INTEGER})),
        # The dataset or device whose values must agree with others', and the size of each episode's state.
        "source": _TEXT,
        "dataset_location": _TEXT,
        "state_layout": _TEXT,
        "peaks": pl.List(pl.Struct({"episode": _TEXT, "values": pl.List(pl.Float32)})),
        "lags": _TEXT,  # as JSON, with the keys of its rig
        "identifiers": _TEXT,  # as JSON
        # Its share of a release's digest, as canonical JSON.
        "contents": _TEXT,
        **{f"terms_{right}": _TEXT for right in Right},
    }
)
# The texts in which someone other than the capture's own people may be named, for an erasure to look through.
FREE_TEXTS = (
    *map(pl.col, ("held_because", "obstacles", "privacy_blocker", "privacy", "name_fault", "traits")),
    *(pl.col(f"{prefix}_{right}") for prefix in ("grant", "terms") for right in Right),
    *(
        pl.col(column).list.eval(pl.element().struct.field(field)).list.join("\n")
        for column, field in (
            ("episodes", "details"),
            ("episode_links", "details"),
            ("left_out", "reason"),
            ("titles", "title"),
            ("label_counts", "step"),
        )
    ),
)
