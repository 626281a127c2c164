"""Dagster's own SQLite event log, for commands, without compiling its statements again for every event."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dagster
from dagster._core.storage.event_log.sqlite.sqlite_event_log import INDEX_SHARD_NAME, SqliteEventLogStorage
from dagster._core.storage.sql import create_engine
from dagster._core.storage.sqlite import SQLITE_BUSY_TIMEOUT_SECONDS
from sqlalchemy.pool import NullPool, StaticPool


class EventLog(SqliteEventLogStorage):
    """An event log with the same files, which keeps its engines. A new one for each query was half of a short run."""

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> "EventLog":
        """Create it from the settings in dagster.yaml."""
        return cls(inst_data=inst_data, **config_value)

    @cached_property
    def _engines(self) -> dict[str, Any]:
        """Return the engines of the index and of the latest run."""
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
    def _connect(self, shard: str) -> Iterator[Any]:
        with self._db_lock:
            if shard not in self._engines:
                for other in self._engines.keys() - {INDEX_SHARD_NAME}:
                    self._engines.pop(other).dispose()
                # The UI follows a run by watching its file, which changes only when the last connection closes.
                self._engines[shard] = create_engine(
                    self.conn_string_for_shard(shard),
                    poolclass=StaticPool if shard == INDEX_SHARD_NAME else NullPool,
                    connect_args={"timeout": SQLITE_BUSY_TIMEOUT_SECONDS, "check_same_thread": False},
                )
            if shard not in self._initialized_dbs:
                self._prepare(Path(self.path_for_shard(shard)), self._engines[shard])
                self._initialized_dbs.add(shard)
            with self._engines[shard].connect() as connection, connection.begin():
                yield connection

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
                self._initdb(create_engine(f"sqlite:///{draft}", poolclass=NullPool))
                shutil.copyfile(draft, spare := draft.with_name("spare"))
                spare.replace(empty)
            path.hardlink_to(draft)

    def dispose(self) -> None:
        """Close every connection."""
        while self._engines:
            self._engines.popitem()[1].dispose()
        super().dispose()
