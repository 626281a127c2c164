"""Bytes through one of the table readers."""

import polars as pl

from egodata_assets.sources.readers import sensor_tables


def read(folder, data, reader=sensor_tables.read_table, **options):
    (folder / "log").write_bytes(data)
    options = options or ({"column": "time", "unit": "s"} if reader is sensor_tables.read_table else {})
    (stream,) = reader(folder / "log", folder, **options).streams
    return pl.read_parquet(folder / stream.table)
