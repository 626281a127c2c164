"""A command's event log, beside Dagster's own."""

import sqlite3
from contextlib import closing
from queue import SimpleQueue

import dagster as dg
import pytest
from dagster._core.storage.event_log.sqlite.sqlite_event_log import SqliteEventLogStorage

from egodata_assets.defs.event_log import EventLog

TABLES = ("event_logs", "asset_keys", "asset_event_tags", "asset_check_executions")


@pytest.fixture(scope="module")
def events():
    """Those of a run with a planned check that passes, and with one that was not planned and fails."""

    @dg.asset(check_specs=[dg.AssetCheckSpec("planned", asset="take")])
    def take(context):
        for partition in "aba":
            tags = {"dagster/data_version": partition}
            context.log_event(dg.AssetMaterialization("parts", partition=partition, metadata={"é": '"'}, tags=tags))
        context.log_event(dg.AssetCheckEvaluation(dg.AssetKey("parts"), "other", passed=False, partition="a"))
        return dg.MaterializeResult(check_results=[dg.AssetCheckResult(passed=True)])

    with dg.DagsterInstance.ephemeral() as instance:
        return instance.all_logs(dg.materialize([take], instance=instance).run_id)


def rows_in(folder):
    rows = {}
    for path in folder.glob("*.db"):
        with closing(sqlite3.connect(path)) as connection:
            connection.row_factory = sqlite3.Row
            for table in TABLES:
                stored = connection.execute(f"select * from {table}")
                rows[path.name, table] = [dict(row) | {"create_timestamp": None} for row in stored]
    return rows


@pytest.mark.filterwarnings("ignore:datetime.datetime.utcfromtimestamp")  # in Dagster
def test_it_stores_the_rows_that_dagster_stores(events, tmp_path):
    ours, theirs = EventLog(str(tmp_path / "ours")), SqliteEventLogStorage(str(tmp_path / "theirs"))

    with ours.transaction():
        ours.store_event_batch(events)
    theirs.store_event_batch(events)

    assert all(rows_in(tmp_path / "theirs")["index.db", table] for table in TABLES)
    assert rows_in(tmp_path / "ours") == rows_in(tmp_path / "theirs")


def test_an_interrupted_transaction_stores_nothing(events, tmp_path):
    log = EventLog(str(tmp_path))

    def store_until_interrupted():
        with log.transaction():
            log.store_event_batch(events)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        store_until_interrupted()

    assert not any(rows_in(tmp_path).values())
    assert log.stored_in_transaction(dg.AssetKey("parts"), "a") is None


def test_dagsters_own_watcher_follows_a_run_that_is_under_way(events, tmp_path):
    ours, theirs, seen = EventLog(str(tmp_path)), SqliteEventLogStorage(str(tmp_path)), SimpleQueue()
    start, *_ = (event for event in events if event.dagster_event_type is dg.DagsterEventType.RUN_START)
    made, *_ = (event for event in events if event.asset_materialization)
    ours.store_event(start)
    theirs.watch(start.run_id, theirs.get_records_for_run(start.run_id).cursor, lambda event, _: seen.put(event))

    ours.store_event(made)

    assert seen.get(timeout=30).asset_materialization.partition == "a"
    theirs.dispose()
