"""Turns records into the columns of a table, and whole columns into JSON."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import polars as pl
from pydantic_core import to_json

from egodata_assets.core.records.base import Record, canonical

_PLAIN_TYPES: dict[type, pl.DataType] = {bool: pl.Boolean(), int: pl.Int64(), float: pl.Float64(), str: pl.String()}
_NEEDS_ESCAPING = r"[^ !#-\[\]-~]"


def schema_of(model: type[Record]) -> dict[str, pl.DataType]:
    """Return the columns for a model's fields. A nested one is JSON text."""
    return {name: kind or pl.String() for name, kind in _plain_types(model).items()}


def row_of(record: Record) -> dict[str, Any]:
    """Return a record's values for those columns."""
    return {
        name: value if kind or value is None else to_json(value).decode()
        for name, kind in _plain_types(type(record)).items()
        for value in [getattr(record, name)]
    }


def table_of(rows: Sequence[Mapping[str, object]], schema: Mapping[str, pl.DataType]) -> pl.DataFrame:
    """Return rows as a table. Polars reads nested values from JSON many times faster than from Python's objects."""
    lines = b"\n".join(to_json({name: row.get(name) for name in schema}) for row in rows)
    return pl.read_ndjson(lines, schema=dict(schema)) if rows else pl.DataFrame(schema=dict(schema))


def table_of_records[R: Record](model: type[R], records: Sequence[R]) -> pl.DataFrame:
    """Return records as a table."""
    return table_of([*map(row_of, records)], schema_of(model))


def with_defaults(model: type[Record], table: pl.DataFrame) -> pl.DataFrame:
    """Return a table with exactly a model's columns. Those that it lacks, as an older one may, get their defaults."""
    return table.with_columns(
        pl.lit(default if kind or default is None else to_json(default).decode(), kind or pl.String()).alias(name)
        for name, kind in _plain_types(model).items()
        if name not in table.columns
        for default in [model.model_fields[name].default]
    ).select(list(model.model_fields))


def json_of(model: type[Record], table: pl.DataFrame, *, is_canonical: bool = False) -> pl.Series:
    """Return each row as its record's JSON. If `is_canonical`, that is the very text that `canonical` gives."""
    pieces, table = list[pl.Expr](), with_defaults(model, table)
    for name, kind in sorted(_plain_types(model).items()):
        column = table[name]
        if kind == pl.String:
            column = quoted(column)
        elif not kind and is_canonical:
            column = mapped(column, lambda text: canonical(json.loads(text)))
        pieces += [pl.lit(f'{"," if pieces else "{"}"{name}":'), pl.lit(column.cast(pl.String).fill_null("null"))]
    return table.select(pl.concat_str(*pieces, pl.lit("}"))).to_series()


def quoted(texts: pl.Series) -> pl.Series:
    """Return each text as `json.dumps` writes it."""
    if len(odd := texts.filter(texts.str.contains(_NEEDS_ESCAPING)).unique()):
        texts = texts.replace(odd, [json.dumps(text)[1:-1] for text in odd])
    return '"' + texts + '"'


def mapped(values: pl.Series, function: Callable[[Any], Any], kind: pl.DataType | None = None) -> pl.Series:
    """Return a function's result for each value but null, by default as text. It is called once for equal values."""
    distinct, kind = values.drop_nulls().unique(), kind or pl.String()
    results = pl.Series([*map(function, distinct.to_list())], dtype=kind)
    return results.gather(positions_in(distinct, values)).alias(values.name)


def positions_in(distinct: pl.Series, values: pl.Series) -> pl.Series:
    """Return where each value is among distinct ones, or null if it is not."""
    return values.to_frame("value").join(
        distinct.to_frame("value").with_row_index(), "value", "left", maintain_order="left"
    )["index"]


@cache
def _plain_types(model: type[Record]) -> dict[str, pl.DataType | None]:
    return {name: _plain_type(field.annotation) for name, field in model.model_fields.items()}


def _plain_type(annotation: Any) -> pl.DataType | None:
    if get_origin(annotation) in (Union, UnionType):
        (annotation,) = (option for option in get_args(annotation) if option is not NoneType)
    annotation = str if get_origin(annotation) is Literal else annotation
    kinds = (
        kind for base, kind in _PLAIN_TYPES.items() if isinstance(annotation, type) and issubclass(annotation, base)
    )
    return next(kinds, None)
