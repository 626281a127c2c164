"""A sequence of records that is kept as a table, so that millions cost no object each."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, get_args, overload

from pydantic import GetCoreSchemaHandler
from pydantic_core import core_schema

from egodata_assets.core.records.base import Record

if TYPE_CHECKING:
    import polars as pl

_ROWS_PER_BATCH, _MOST_RECORDS_KEPT = 10_000, 100_000


class Rows[R: Record](Sequence[R]):
    """Records of one kind. `table` has a column for each field, in which a nested value is JSON text.

    As a field of a record in the lake, they are a list, or else the `key` of a Parquet file that is read on first use.
    """

    def __init__(self, model: type[R], length: int, load: Callable[[], "pl.DataFrame"], key: str | None = None) -> None:
        self.model, self.key, self._length, self._load = model, key, length, load
        self._record: Callable[[int], R] = lru_cache(_MOST_RECORDS_KEPT)(self._parsed)
        self._lines = lru_cache(_MOST_RECORDS_KEPT // _ROWS_PER_BATCH)(self._lines_of)
        self._groups: dict[str, dict[Any, Rows[R]]] = {}

    @classmethod
    def of(cls, model: type[R], records: Iterable[R] = ()) -> "Rows[R]":
        """Return these records as rows."""
        listed = tuple(records)

        def load() -> "pl.DataFrame":
            from egodata_assets.core.records import row_tables

            return row_tables.table_of_records(model, listed)

        rows = cls(model, len(listed), load)
        rows._record = listed.__getitem__
        return rows

    @classmethod
    def in_table(cls, model: type[R], table: "pl.DataFrame", key: str | None = None) -> "Rows[R]":
        """Return the rows of a table that has a column for each of the model's fields."""
        own = table.select(list(model.model_fields))
        return cls(model, len(own), lambda: own, key)

    @cached_property
    def table(self) -> "pl.DataFrame":
        """Return the records as a table."""
        return self._load()

    @cached_property
    def by_id(self) -> Mapping[str, R]:
        """Return the records by their `id`."""
        return _ById(self)

    def where(self, *conditions: "pl.Expr", **values: object) -> "Rows[R]":
        """Return the rows that meet the conditions and have the values."""
        return Rows.in_table(self.model, self.table.filter(*conditions, **values))

    def grouped(self, column: str) -> "dict[Any, Rows[R]]":
        """Return the rows with each value of a column, by which they must be in order."""
        if column not in self._groups:
            groups, start = {}, 0
            for length, value in self.table[column].rle().struct.unnest().iter_rows():
                groups[value], start = Rows.in_table(self.model, self.table.slice(start, length)), start + length
            self._groups[column] = groups
        return self._groups[column]

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[R]:
        return map(self._record, range(self._length))

    @overload
    def __getitem__(self, index: int) -> R: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[R, ...]: ...
    def __getitem__(self, index: int | slice) -> R | tuple[R, ...]:
        chosen = range(self._length)[index]
        return self._record(chosen) if isinstance(chosen, int) else tuple(map(self._record, chosen))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Rows | tuple | list) and len(self) == len(other) and tuple(self) == tuple(other)

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        return f"<{self._length:,} {self.model.__name__}: {self[:3]}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Rows.in_table, (self.model, self.table, self.key)

    def _parsed(self, index: int) -> R:
        return self.model.model_validate_json(self._lines(index // _ROWS_PER_BATCH)[index % _ROWS_PER_BATCH])

    def _lines_of(self, batch: int) -> list[str]:
        from egodata_assets.core.records import row_tables

        return row_tables.json_of(self.model, self.table.slice(batch * _ROWS_PER_BATCH, _ROWS_PER_BATCH)).to_list()

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> core_schema.CoreSchema:
        (model,) = get_args(source)
        records = core_schema.tuple_schema([handler.generate_schema(model)], variadic_item_index=0)

        def validate(value: Any, parse: Callable[[Any], Any], info: core_schema.ValidationInfo) -> Any:
            if isinstance(value, dict) and isinstance(info.context, LakeAccess):
                key, access = value["key"], info.context
                return cls(model, value["rows"], lambda: _completed(model, access.read_table(key)), key)
            return value if isinstance(value, cls) else cls.of(model, parse(value))

        def serialize(value: Any, dump: Callable[[Any], Any], info: core_schema.SerializationInfo) -> Any:
            is_stored = isinstance(info.context, LakeAccess) and isinstance(value, cls) and value.key
            return {"key": value.key, "rows": len(value)} if is_stored else dump(tuple(value))

        serialization = core_schema.wrap_serializer_function_ser_schema(serialize, schema=records, info_arg=True)
        return core_schema.with_info_wrap_validator_function(validate, records, serialization=serialization)


class LakeAccess:
    """The context in which a lake reads and writes its records, where rows may be in a file of their own."""

    def __init__(self, read_table: Callable[[str], "pl.DataFrame"]) -> None:
        self.read_table = read_table


def _completed(model: type[Record], table: "pl.DataFrame") -> "pl.DataFrame":
    from egodata_assets.core.records import row_tables

    return row_tables.with_defaults(model, table)


class _ById[R: Record](Mapping[str, R]):
    def __init__(self, rows: Rows[R]) -> None:
        self._rows, self._positions = rows, {name: position for position, name in enumerate(rows.table["id"].to_list())}

    def __getitem__(self, name: str) -> R:
        return self._rows[self._positions[name]]

    def __contains__(self, name: object) -> bool:
        return name in self._positions

    def __iter__(self) -> Iterator[str]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)
