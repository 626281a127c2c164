"""What waits for a reviewer, from the catalog and the requests alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import polars as pl

from egodata_assets import catalog
from egodata_assets.core.programs import Programs
from egodata_assets.core.programs.spec import ReviewPolicy
from egodata_assets.core.records.checks import Disposition
from egodata_assets.core.records.reviews import Verdict
from egodata_assets.core.records.rights import Right
from egodata_assets.pipeline import review_sample
from egodata_assets.pipeline.where import Matches
from egodata_assets.review.requests import Request

type Kind = Literal["quarantine", "privacy", "labels", "episode"]
type Group = Literal["sent", "quarantine", "privacy", "labels", "episode"]  # an item's kind, unless someone sent it
type Requests = Mapping[str, Sequence[Request]]

GROUPS: tuple[Group, ...] = ("sent", "quarantine", "privacy", "labels", "episode")  # in the queue's order
PICKED = "picked by a reviewer, outside the sample"
_SENT, _ALL = "sent to review by a person, outside the sample", "all that were asked for"
_NAMED = pl.Schema({"capture": pl.String, "episode": pl.String, "note": pl.String})


@dataclass(frozen=True)
class Item:
    """One thing that a reviewer can look at."""

    kind: Kind
    capture: str
    episode: str | None
    reason: str
    population: str = _ALL


def policy_of(programs: Programs, name: str) -> ReviewPolicy:
    """Return a program's review policy, or the default one if the program does not exist."""
    return program.review if (program := programs.find(name)) else ReviewPolicy()


def sample_of(table: pl.DataFrame, programs: Programs) -> pl.DataFrame:
    """Return the `capture`, `episode` and `population` of each episode in its program's sample."""
    rows = table.select("id", "program", "eligible", "rights", "keys", "episode_rows")
    drawn = [
        review_sample.sample_table(rows.filter(program=name), policy_of(programs, name))
        for name in rows["program"].unique()
    ]
    every = pl.concat(drawn) if drawn else review_sample.sample_table(rows, ReviewPolicy())
    return every.filter("is_sampled").select("capture", "episode", "population")


def queue(
    table: pl.DataFrame, programs: Programs, requests: Requests | None = None, chosen: Matches | None = None
) -> list[Item]:
    """Return what waits for a reviewer. With `chosen`, return the part about those, with every one of its episodes."""
    items = queue_table(table, sample_of(table, programs), requests or {}, chosen)
    return [Item(*row) for row in items.select("kind", "capture", "episode", "reason", "population").iter_rows()]


def queue_table(
    table: pl.DataFrame, sample: pl.DataFrame, requests: Requests, chosen: Matches | None = None, *, whole: bool = False
) -> pl.DataFrame:
    """Return the queue in its order, as the columns of `Item`, with its `group` and what a list shows of it.

    With `whole`, it has all that there is to see of the chosen captures, whether that waits or not.
    """
    rows = table if chosen is None else table.filter(pl.col("id").is_in(list(chosen)))
    first = pl.col("episode_rows").list.first().struct

    def of_captures(kind: Kind, wanted: pl.Expr, status: pl.Expr, reason: pl.Expr) -> pl.DataFrame:
        return rows.filter(wanted).select(
            kind=pl.lit(kind),
            capture="id",
            episode=pl.lit(None, pl.String),
            reason=reason,
            population=pl.lit(_ALL),
            group=pl.lit(kind),
            status=status,
            task=pl.coalesce(first.field("task"), pl.col("keys").str.json_path_match("$.task")),
            check=pl.col("holding").list.first(),
            at_s=((first.field("start_ns") + first.field("end_ns")) / 2e9).fill_null(0),
        )

    settled = [Disposition.REPEAT, Disposition.REJECT] if whole else []  # perhaps by a reviewer, who can be overruled
    is_held = pl.col("disposition").is_in([Disposition.QUARANTINE, *settled])
    is_unresolved = pl.col("id").is_in(catalog.privacy_queue(rows)["id"].implode()) | whole
    privacy = pl.coalesce("privacy_reason", pl.format("Its privacy is {}.", "privacy"))
    has_open_labels = (pl.col("labels_to_review") > 0) | (pl.col("disputes") > 0)
    counts = _counted("labels_to_review", "label"), _counted("disputes", "open disagreement")
    items = [
        of_captures("quarantine", is_held, pl.col("disposition"), pl.col("reason")),
        of_captures("privacy", is_unresolved, pl.col("privacy"), privacy),
        of_captures(
            "labels",
            has_open_labels | whole,
            pl.when(has_open_labels).then(pl.lit("needs_review")),
            pl.format("{} to review, and {}.", *counts),
        ),
        _episodes(rows, sample, requests, chosen),
    ]
    rank = pl.col("group").replace_strict({group: n for n, group in enumerate(GROUPS)}, return_dtype=pl.Int8)
    return pl.concat(items).with_columns(rank=rank).sort("rank", "capture", "episode")


def _episodes(rows: pl.DataFrame, sample: pl.DataFrame, requests: Requests, chosen: Matches | None) -> pl.DataFrame:
    episode = pl.col("episode_rows").struct
    episodes = (
        rows.select("id", "footage", "episode_rows", may_annotate=pl.col("rights").list.contains(str(Right.ANNOTATE)))
        .explode("episode_rows", empty_as_null=False)
        .select(
            "footage",
            "may_annotate",
            episode.field("start_ns", "end_ns", "task", "review"),
            capture="id",
            episode=episode.field("id"),
        )
    )
    asked = episodes.filter("may_annotate", pl.col("capture").is_in(list(requests)))
    notes = [
        (capture, name, " ".join(f"{request.entry.by} sent it: {request.entry.why}" for request in own))
        for capture, name, *frames in asked.select("capture", "episode", "footage", "start_ns", "end_ns").iter_rows()
        if (own := [request for request in requests[capture] if request.is_about(*frames)])
    ]
    episodes = episodes.join(sample, ["capture", "episode"], "left")
    episodes = episodes.join(pl.DataFrame(notes, _NAMED, orient="row"), ["capture", "episode"], "left")
    verdict, is_sent = pl.col("review"), pl.col("note").is_not_null()
    if chosen is None:
        is_sampled = pl.col("population").is_not_null()
        waits = is_sent | (verdict == Verdict.NEEDS_REVIEW) | (is_sampled & (verdict == Verdict.UNVERIFIED))
    else:
        in_part = [capture for capture, ids in chosen.items() if ids is not None]
        names = [name for ids in chosen.values() for name in ids or ()]
        waits = ~pl.col("capture").is_in(in_part) | pl.col("episode").is_in(names)
    return episodes.filter(waits).select(
        kind=pl.lit("episode"),
        capture="capture",
        episode="episode",
        reason=pl.coalesce("note", pl.format("It is {}.", verdict)),
        population=pl.coalesce("population", pl.when(is_sent).then(pl.lit(_SENT)).otherwise(pl.lit(PICKED))),
        group=pl.when(is_sent).then(pl.lit("sent")).otherwise(pl.lit("episode")),
        status=verdict,
        task="task",
        check=pl.lit(None, pl.String),
        at_s=(pl.col("start_ns") + pl.col("end_ns")) / 2e9,
    )


def _counted(column: str, noun: str) -> pl.Expr:
    return pl.concat_str(column, pl.when(pl.col(column) == 1).then(pl.lit(f" {noun}")).otherwise(pl.lit(f" {noun}s")))
