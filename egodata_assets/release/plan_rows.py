"""Makes a plan's tables of captures and episodes from its selection and its splits, and their part of its digest."""

import hashlib
from collections.abc import Iterator, Sequence

import polars as pl

from egodata_assets.core.programs import Program
from egodata_assets.core.records.base import canonical
from egodata_assets.core.records.release import PinnedCapture, ReleasedEpisode, Split
from egodata_assets.core.records.rights import Right
from egodata_assets.core.records.row_tables import json_of, positions_in, quoted
from egodata_assets.core.records.rows import Rows
from egodata_assets.release import transfer
from egodata_assets.release.facts.schema import PINNED, RELEASED_DETAILS
from egodata_assets.release.selection import Selection

_ROWS_PER_BATCH = 50_000


def released_episodes(selection: Selection, program: Program) -> Rows[ReleasedEpisode]:
    """Return the episodes by split, each with its index there. The selection must have each one's split and group."""
    parts = pl.concat(
        selection.episodes.filter(split=str(split)).with_columns(index=pl.int_range(pl.len())) for split in Split
    )
    retargeted = [
        capture
        for cohort in selection.cohorts
        if transfer.retargeted_to(cohort.traits, program)
        for capture in cohort.captures
    ]
    robot = pl.lit(program.transfer.embodiment if retargeted else None, pl.String)
    details = selection.details.select(list(RELEASED_DETAILS))
    # A value that all share is kept once.
    varying = [name for name in details.columns if details[name].n_unique() > 1]
    shared = (
        pl.lit(details[name][0], details.schema[name]).alias(name) for name in details.columns if name not in varying
    )
    table = parts.with_columns(
        *shared,
        *(details[name].gather(parts["details"]) for name in varying),
        pl.col("split").cast(pl.String),
        pl.col("group").cast(pl.Int64),
        retargeted_to=pl.when(pl.col("capture").is_in(retargeted)).then(robot) if retargeted else robot,
    )
    return Rows.in_table(ReleasedEpisode, table)


def pinned_captures(selection: Selection, needed: Sequence[Right]) -> Rows[PinnedCapture]:
    """Return the captures with the grants that the release needs, and the split and group of all their episodes."""
    common = selection.episodes.group_by("capture").agg(
        pl.when(column.min() == column.max()).then(column.first())
        for column in (pl.col("split"), pl.col("group").cast(pl.Int64))
    )
    table = selection.columns(*PINNED, *(f"grant_{right}" for right in needed)).with_columns(
        common["split", "group"][positions_in(common["capture"], selection.ids)].cast({"split": pl.String})
    )
    return Rows.in_table(PinnedCapture, table.with_columns(grants=_by_right("grant", needed)))


def digest_of_plan(*values: object) -> str:
    """Return what `digest_of` would. An iterator stands for a large value, and gives its canonical JSON in pieces."""
    hasher = hashlib.sha256()
    for before, value in zip("[" + "," * (len(values) - 1), values, strict=True):
        for piece in (before.encode(), *([] if isinstance(value, Iterator) else [canonical(value).encode()])):
            hasher.update(piece)
        for piece in value if isinstance(value, Iterator) else ():
            hasher.update(piece)
    hasher.update(b"]")
    return hasher.hexdigest()


def sources_as_json(selection: Selection, needed: Sequence[Right]) -> Iterator[bytes]:
    """Yield, by capture, what it contributes and the terms of its grants."""
    table, terms = (
        selection.columns("contents", *(f"terms_{right}" for right in needed)),
        _by_right("terms", sorted(needed)),
    )
    batches = (
        batch.select(pl.format("{}:[{},{}]", pl.lit(quoted(batch["id"])), "contents", terms)).to_series()
        for batch in table.iter_slices(_ROWS_PER_BATCH)
    )
    yield from _joined(b"{", batches, b"}")


def episodes_as_json(episodes: Rows[ReleasedEpisode]) -> Iterator[bytes]:
    """Yield the list of episodes."""
    batches = episodes.table.iter_slices(_ROWS_PER_BATCH)
    return _joined(b"[", (json_of(ReleasedEpisode, batch, is_canonical=True) for batch in batches), b"]")


def _joined(opening: bytes, batches: Iterator[pl.Series], closing: bytes) -> Iterator[bytes]:
    for number, batch in enumerate(batches):
        yield b"," if number else opening
        yield batch.str.join(",").cast(pl.Binary).item()
    yield closing


def _by_right(prefix: str, rights: Sequence[Right]) -> pl.Expr:
    """Return a JSON object with the value that each of these rights has in its own column."""
    pairs = [pl.lit(f'"{right}":') + pl.col(f"{prefix}_{right}") for right in rights]
    return pl.lit("{") + (pl.concat_str(pairs, separator=",", ignore_nulls=True) if pairs else pl.lit("")) + pl.lit("}")
