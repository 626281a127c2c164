"""Tables that are updated in parts, against a dictionary."""

import random

import polars as pl
import pytest

from egodata_assets.core.lake import open_lake, parts, tables
from egodata_assets.core.lake.parts import PartedTable

SCHEMA = pl.Schema(
    {"id": pl.String(), "noise": pl.String(), "rows": pl.List(pl.Struct({"n": pl.Int64, "s": pl.String}))}
)
TABLE = PartedTable("catalog/test", SCHEMA)


def rows_of(chance, ids):
    return {name: (name, chance.randbytes(40).hex(), [{"n": chance.randrange(9), "s": "é"}]) for name in sorted(ids)}


def frame(rows):
    return pl.DataFrame(list(rows.values()), SCHEMA, orient="row")


@pytest.fixture(params=["folder", "bucket"])
def lake(request, tmp_path, monkeypatch):
    monkeypatch.setenv("EGODATA_HOME", str(tmp_path))
    monkeypatch.setattr(parts, "MOST_REWRITTEN_BYTES", 1000)
    monkeypatch.setattr(tables, "MOST_READ_WHOLE_BYTES", 50_000)
    with open_lake(
        request.getfixturevalue("bucket").url() if request.param == "bucket" else str(tmp_path / "lake")
    ) as lake:
        yield lake


def test_updates_write_small_parts_that_are_compacted_and_every_revision_can_be_read(lake):
    chance = random.Random(0)
    truth = rows_of(chance, (f"k{n}" for n in range(4000)))
    assert TABLE.write(lake, TABLE.revision(lake), frame(truth))
    history = {1: sorted(truth.values())}
    for number, size in enumerate((1, 30, 150, 2, 5), start=2):
        rows, gone = rows_of(chance, {f"k{chance.randrange(5000)}" for _ in range(size)}), chance.sample(list(truth), 2)
        last, gone = TABLE.revision(lake), set(gone) - rows.keys()
        assert TABLE.update(lake, last, frame(rows), gone)
        assert TABLE.update(lake, last, frame(rows_of(chance, ["loser"]))) is False
        truth = {name: row for name, row in (truth | rows).items() if name not in gone}
        history[number] = sorted(truth.values())

    revisions = TABLE.revisions(lake.store.list(TABLE.folder))
    assert [bool(each.part) for each in revisions] == [False, True, True, True, False, True]
    assert revisions[1].part.size_bytes < revisions[1].snapshot.size_bytes / 50
    for each in revisions:
        assert TABLE.read(lake, each, SCHEMA.names()).rows() == history[each.number]
    TABLE.delete_superseded(lake)
    assert len(lake.store.list(TABLE.folder)) == 2
    assert TABLE.read(lake, TABLE.revision(lake), ["id"])["id"].to_list() == sorted(truth)


def test_only_the_columns_asked_for_are_fetched_and_damage_to_them_is_found(lake, monkeypatch):
    table = frame(rows_of(random.Random(1), (f"k{n}" for n in range(60_000))))
    data = tables.as_parquet(table)
    assert pl.read_parquet(data).equals(table)

    def read(changed_at, columns):
        damaged = bytearray(data)
        damaged[changed_at] ^= 1
        lake.create(key := f"catalog/{changed_at}-{len(columns)}", bytes(damaged))
        return tables.read_table(lake, lake.store.entry(key), SCHEMA, columns)

    assert read(len(data) // 2, ["id", "rows"]).equals(table["id", "rows"])
    assert read(len(data) // 2, ["noise"]) is None
    assert [read(at, ["id"]) for at in (100, -200, data.rindex(b'{"id": [[') + 10)] == [None] * 3
    assert tables.read_table(lake, lake.store.entry("catalog/100-1"), pl.Schema({"id": pl.Int64}), ["id"]) is None
