"""Dagster's own SQLite event log, for commands. It writes the same rows, and a capture's all in one transaction."""

import os
import shutil
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dagster
from dagster._core.storage.event_log.schema import AssetCheckExecutionsTable, AssetKeyTable, SqlEventLogStorageTable
from dagster._core.storage.event_log.sqlite.sqlite_event_log import INDEX_SHARD_NAME, SqliteEventLogStorage
from dagster._core.storage.sql import create_engine
from dagster._core.storage.sqlite import SQLITE_BUSY_TIMEOUT_SECONDS
from sqlalchemy import Engine, bindparam
from sqlalchemy.event import listen, remove
from sqlalchemy.pool import NullPool, StaticPool

# Dagster builds a new statement for each row, which takes far longer than running it.
_ADD_EVENT, _ADD_ASSET, _ADD_CHECK = (
    table.insert() for table in (SqlEventLogStorageTable, AssetKeyTable, AssetCheckExecutionsTable)
)
_SET_ASSET = AssetKeyTable.update().where(AssetKeyTable.c.asset_key == bindparam("of_asset_key"))
_CHECK_KEY = ("asset_key", "check_name", "run_id", "partition")
_SET_CHECK = AssetCheckExecutionsTable.update().where(
    *(AssetCheckExecutionsTable.c[name].is_(bindparam(f"of_{name}")) for name in _CHECK_KEY)
)


@contextmanager
def flushed_at_the_end(folder: Path) -> Iterator[None]:
    """Flush a folder's new databases once, after this block. Making their tables would wait for the disk 400 times.

    The block must close its connections, since closing any handle on a file drops SQLite's locks on it.
    """

    def flush_nothing(connection: Any, _: object) -> None:
        if isinstance(connection, sqlite3.Connection):
            connection.execute("PRAGMA synchronous = OFF")

    listen(Engine, "connect", flush_nothing)
    try:
        yield
    finally:
        remove(Engine, "connect", flush_nothing)
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.fsync(file)


def stored_together(instance: dagster.DagsterInstance) -> AbstractContextManager[None]:
    """Store a block's events in one transaction, if the instance is a command's. Other writers wait for its end."""
    log = instance.event_log_storage
    return log.transaction() if isinstance(log, EventLog) else nullcontext()


def latest_materialization(
    instance: dagster.DagsterInstance, asset: dagster.AssetKey, partition: str
) -> dagster.EventLogRecord | None:
    """Return the record of a partition's latest materialization, if it has one."""
    log = instance.event_log_storage
    if isinstance(log, EventLog) and (record := log.stored_in_transaction(asset, partition)):
        return record
    only = dagster.AssetRecordsFilter(asset, asset_partitions=[partition])
    return next(iter(instance.fetch_materializations(only, limit=1).records), None)


class EventLog(SqliteEventLogStorage):
    """An event log with the same files, which keeps its engines and its statements."""

    def __init__(self, base_dir: str, inst_data: Any = None) -> None:
        self._lock = threading.RLock()
        self._transaction: ExitStack | None = None
        self._connections: dict[str, Any] = {}  # of the transaction, by shard
        self._materialized: dict[tuple[dagster.AssetKey, str | None], dagster.EventLogRecord] = {}  # in it
        self._running: str | None = None  # the run whose file stays open, since closing it waits for the disk
        super().__init__(base_dir, inst_data)

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> "EventLog":
        """Create it from the settings in dagster.yaml."""
        return cls(inst_data=inst_data, **config_value)

    @cached_property
    def _engines(self) -> dict[str, Any]:
        """Return the engines of the index and of the runs that are open."""
        return {}

    @cached_property
    def _schema(self) -> set[str]:
        """Return the index's tables and columns that are known to exist. Dagster asks for them at every event."""
        return set()

    def has_table(self, table_name: str) -> bool:
        """Return whether the index has this table."""
        if table_name not in self._schema and super().has_table(table_name):
            self._schema.add(table_name)
        return table_name in self._schema

    def _has_asset_key_col_on_connection(self, conn: Any, column_name: str) -> bool:
        column = f"asset_keys.{column_name}"
        if column not in self._schema and super()._has_asset_key_col_on_connection(conn, column_name):
            self._schema.add(column)
        return column in self._schema

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit what is stored in this block at its end, or nothing of it if it raises."""
        with self._lock:
            if self._transaction:
                yield
                return
            try:
                with ExitStack() as self._transaction:
                    yield
            finally:
                used, self._transaction, self._connections, self._materialized = self._connections, None, {}, {}
                for shard in self._engines.keys() - {INDEX_SHARD_NAME, self._running}:
                    self._engines.pop(shard).dispose()
            if self._running in used:  # the UI follows a run by watching its file, and a commit changes only its WAL
                with suppress(FileNotFoundError):
                    os.utime(self.path_for_shard(self._running))

    def store_event(self, event: dagster.EventLogEntry) -> None:
        """Store an event. The two kinds that every capture has many of are serialized once, and not three times."""
        if (about := event.dagster_event) and about.is_job_event:
            self._running = event.run_id if about.event_type is dagster.DagsterEventType.RUN_START else None
        if not (event.asset_materialization or event.asset_check_evaluation):
            super().store_event(event)
            return
        row = self._event_to_row(event)
        with self.transaction(), self.index_connection() as index, self.run_connection(event.run_id) as run:
            run.execute(_ADD_EVENT, row)
            number = index.execute(_ADD_EVENT, row).lastrowid
            add_to_index = self._index_materialization if event.asset_materialization else self._index_check
            add_to_index(index, event, row, number)

    def _index_materialization(self, index: Any, event: Any, row: dict[str, Any], number: int) -> None:
        self._store_asset_event_tags(index, [event], [number])
        record = f'{{"__class__": "EventLogRecord", "event_log_entry": {row["event"]}, "storage_id": {number}}}'
        values = {"last_materialization": record, "last_run_id": event.run_id}
        values["last_materialization_timestamp"] = row["timestamp"]
        _set_or_add(index, _SET_ASSET, _ADD_ASSET, {"asset_key": row["asset_key"]}, values)
        key = event.asset_materialization.asset_key, row["partition"]
        self._materialized[key] = dagster.EventLogRecord(number, event)

    def _index_check(self, index: Any, event: Any, row: dict[str, Any], number: int) -> None:
        check = event.asset_check_evaluation
        key = check.asset_key.to_string(), check.check_name, event.run_id, check.partition
        target = check.target_materialization_data
        values = {
            "execution_status": "SUCCEEDED" if check.passed else "FAILED",
            "evaluation_event": row["event"],
            "evaluation_event_timestamp": row["timestamp"],
            "evaluation_event_storage_id": number,
            "materialization_event_storage_id": target.storage_id if target else None,
        }
        _set_or_add(index, _SET_CHECK, _ADD_CHECK, dict(zip(_CHECK_KEY, key, strict=True)), values)

    def stored_in_transaction(self, asset: dagster.AssetKey, partition: str) -> dagster.EventLogRecord | None:
        """Return a partition's latest materialization, if the open transaction stored it."""
        with self._lock:
            return self._materialized.get((asset, partition))

    @contextmanager
    def _connect(self, shard: str) -> Iterator[Any]:
        with self.transaction():
            if shard not in self._connections:
                assert self._transaction
                self._connections[shard] = self._transaction.enter_context(self._engine(shard).begin())
            yield self._connections[shard]

    def _engine(self, shard: str) -> Any:
        if shard not in self._engines:
            self._engines[shard] = create_engine(
                self.conn_string_for_shard(shard),
                poolclass=StaticPool,
                connect_args={"timeout": SQLITE_BUSY_TIMEOUT_SECONDS, "check_same_thread": False},
            )
            listen(self._engines[shard], "connect", _flush_at_checkpoints)
        if shard not in self._initialized_dbs:
            self._prepare(Path(self.path_for_shard(shard)), self._engines[shard])
            self._initialized_dbs.add(shard)
        return self._engines[shard]

    def _prepare(self, path: Path, engine: Any) -> None:
        """Each run has a file of its own, and copying an empty one is far quicker than making its tables."""
        empty = path.with_name(f"empty-{dagster.__version__}")
        if path.exists():
            if path.stem != INDEX_SHARD_NAME:  # another process may be making its tables
                self._initdb(engine)
            return
        with TemporaryDirectory(dir=path.parent) as folder, suppress(FileExistsError):
            draft = Path(folder, "draft")
            if empty.exists():
                shutil.copyfile(empty, draft)
            else:
                with flushed_at_the_end(Path(folder)):
                    self._initdb(create_engine(f"sqlite:///{draft}", poolclass=NullPool))
                    shutil.copyfile(draft, spare := draft.with_name("spare"))
                spare.replace(empty)
            path.hardlink_to(draft)

    def dispose(self) -> None:
        """Close every connection."""
        while self._engines:
            self._engines.popitem()[1].dispose()
        super().dispose()


def _flush_at_checkpoints(connection: sqlite3.Connection, _: object) -> None:
    """A kill loses nothing by this. A power cut can lose the last events, and leaves the file sound."""
    connection.execute("PRAGMA synchronous = NORMAL")


def _set_or_add(connection: Any, update: Any, insert: Any, key: dict[str, Any], values: dict[str, Any]) -> None:
    if not connection.execute(update, values | {f"of_{name}": value for name, value in key.items()}).rowcount:
        connection.execute(insert, key | values)
