"""Operations on the catalog's and the plans' tables that several reports need, none of which loops over rows."""

from collections.abc import Iterable

import polars as pl

from egodata_assets.core.records.release import Plan
from egodata_assets.core.records.time import NS_PER_S

ROUNDING_STEPS = 2  # both bounds of an episode are rounded to a version's time grid
_APART = 2**64  # more than any two 64-bit values differ


def entries_of(lists: pl.Series, *fields: str) -> pl.DataFrame:
    """Return a row for each struct in a column of lists, with the position of its list as `row`.

    Name the `fields` that are needed, since each is copied.
    """
    columns = [
        pl.first().list.eval(pl.element().struct[name]).explode(empty_as_null=False, keep_nulls=False).alias(name)
        for name in fields or lists.clear().explode(empty_as_null=False).struct.fields
    ]
    parts, first = [], 0
    for chunk in lists.get_chunks():  # one at a time, or Polars would copy them into one
        rows = pl.int_range(first, first + len(chunk), dtype=pl.UInt32)
        row = rows.repeat_by(chunk.list.len().fill_null(0)).explode(empty_as_null=False)
        parts.append(chunk.to_frame().select(*columns, row=row))
        first += len(chunk)
    return pl.concat(parts)


def manifest_values(keys: pl.Series, names: Iterable[str]) -> pl.DataFrame:
    """Return a column for each named key of the catalog's `keys`. It is null where a manifest lacks the key."""
    return keys.str.json_decode(pl.Struct(dict.fromkeys(names, pl.String()))).struct.unnest()


def most_before(values: pl.Expr, group: pl.Expr, least: pl.Expr) -> pl.Expr:
    """Return the highest of `least` and the values in a group's earlier rows. `group` is a number that never falls.

    Each group is lifted above all before it, since one pass over all rows is far quicker than one for each group.
    """
    lift = group.cast(pl.Int128) * pl.lit(_APART, pl.Int128)
    highest = (values.cast(pl.Int128) + lift).cum_max().shift() - lift
    return pl.max_horizontal(highest, least.cast(pl.Int128)).cast(pl.Int64)


def step_ns_of(plan: Plan) -> float:
    """Return the length of one step of a version's time grid."""
    return NS_PER_S / float(plan.layout.rate_hz)


def parts_of(plan: Plan) -> pl.LazyFrame:
    """Return a version's episodes, each with its `end_ns`, and as `episode` the id of the whole that it is part of."""
    whole = pl.col("id")
    if plan.episodes.table["id"].str.contains(".part", literal=True).any():
        whole = whole.str.replace(r"\.part\d+$", "")
    return plan.episodes.table.lazy().with_columns(
        episode=whole,
        end_ns=pl.col("start_ns") + (pl.col("frames") * step_ns_of(plan)).round().cast(pl.Int64),
    )
