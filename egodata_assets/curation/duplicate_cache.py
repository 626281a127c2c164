"""Keeps the results of the last few direct searches for copies, since each drop and each build repeats one."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import polars as pl

from egodata_assets import catalog
from egodata_assets.core.errors import StorageError
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.release import Copy
from egodata_assets.curation.duplicates import VERSION, DuplicateSearch

FOLDER = f"{catalog.SNAPSHOTS}/copies"
_PREFIX = f"{FOLDER}/000000."
_LEAST_WORTH_KEEPING, _MOST_KEPT = 8, 8
# Others go by their row, so that an erased capture leaves no name in another's.
_SCHEMA = pl.Schema(
    {
        "id": pl.String(),
        "blind": pl.Boolean(),
        "copies": pl.List(pl.Struct({"row": pl.Int64(), "evidence": pl.String()})),
        "montage_of": pl.List(pl.Int64()),
    }
)


def cached(
    lake: Lake, keys: Sequence[str], owners: Mapping[str, str], search: Callable[[], DuplicateSearch]
) -> DuplicateSearch:
    """Return what `search` finds among these fingerprints, which never change under their keys."""
    if len(keys) < _LEAST_WORTH_KEEPING:
        return search()
    location = f"{_PREFIX}{digest_of(VERSION, keys)[:32]}.parquet"
    table = catalog.read_table(lake, location, _SCHEMA, tuple(_SCHEMA))
    if table is not None and len(table) == len(keys):  # an erasure removes rows
        return _from_table(keys, table)
    result = search()
    with suppress(StorageError, OSError):  # someone who may only read still gets the result
        earlier = (entry for entry in lake.store.list(FOLDER) if entry.key.startswith(_PREFIX))
        for entry in sorted(earlier, key=lambda entry: -entry.changed_s)[_MOST_KEPT - 1 :]:
            lake.store.delete(entry.key)
        catalog.write_table(lake, location, _as_table(keys, owners, result))
    return result


def _as_table(keys: Sequence[str], owners: Mapping[str, str], search: DuplicateSearch) -> pl.DataFrame:
    rows = {key: number for number, key in enumerate(keys)}
    copies, montages = ({key: list[object]() for key in keys} for _ in range(2))
    for copy in search.copies:
        copies[copy.captures[0]].append({"row": rows[copy.captures[1]], "evidence": copy.evidence})
    for montage, source in sorted(search.montages):
        montages[montage].append(rows[source])
    values = [(owners[key], key in search.unsearchable, copies[key], montages[key]) for key in keys]
    return pl.DataFrame(values, _SCHEMA, orient="row")


def _from_table(keys: Sequence[str], table: pl.DataFrame) -> DuplicateSearch:
    rows = list(zip(keys, table.iter_rows(named=True), strict=True))
    return DuplicateSearch(
        [
            Copy(captures=(key, keys[copy["row"]]), evidence=copy["evidence"])
            for key, row in rows
            for copy in row["copies"]
        ],
        [key for key, row in rows if row["blind"]],
        0,
        frozenset((key, keys[source]) for key, row in rows for source in row["montage_of"]),
    )
