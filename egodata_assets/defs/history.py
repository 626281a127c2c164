"""Takes an erasure's captures and people out of Dagster's databases and logs, on SQLite and on Postgres.

Dagster's own `delete_run` leaves check results, ticks, each asset's latest event and the freed pages, so this goes to
the tables. A run that was theirs alone goes whole. Any other run stays, less the events of their partitions and the
texts and table rows that name them.
"""

import json
import os
import re
import shutil
import sqlite3
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import batched
from pathlib import Path
from typing import Any

import dagster as dg
import polars as pl
import sqlalchemy as sql

from egodata_assets.core.errors import StorageError
from egodata_assets.core.lake import open_store
from egodata_assets.core.lake.store import REQUESTS_AT_ONCE
from egodata_assets.defs.partitions import (
    CAPTURES,
    PARTITION_TAG,
    RANGE_END_TAG,
    RANGE_START_TAG,
    RELEASES,
    batch_of,
    range_of,
)
from egodata_assets.maintenance.erasure.records import ERASED
from egodata_assets.maintenance.erasure.removal import eraser_client
from egodata_assets.maintenance.erasure.scope import Scope

# The columns that hold JSON with text in it.
_BODIES = {
    "event_logs": "event",
    "asset_keys": "last_materialization",
    "asset_check_executions": "evaluation_event",
    "runs": "run_body",
    "bulk_actions": "body",
    "jobs": "job_body",
    "instigators": "instigator_body",
    "daemon_heartbeats": "body",
    "job_ticks": "tick_body",
}
_MADE_AGAIN = ("job_ticks", "daemon_heartbeats")  # so a row that names them goes whole
_TEXTS = {"message", "user_message", "description", "text", "md_str", "path", "url", "skip_reason", "last_run_key"}
_OF_USERS = {"run_config", "metadata", "data"}  # all that is under these is text
_OF_PARTITIONS = ("event_logs", "asset_check_executions")
_PARTITION_LISTS = {"captures", "partition_names", "subset", "__set__", "__frozenset__"}
_TYPE_NAMES = {"__class__", "__enum__"}
_LOG_PREFIX = "dagster-logs"
_ROWS_AT_ONCE, _BUSY_S = 500, 60


def forget(instance: dg.DagsterInstance, scope: Scope) -> None:
    """Remove all that an erasure covers from the history of runs."""
    search, home = _Search(scope), Path(instance.root_directory)
    gone, partition_keys = [], instance.get_dynamic_partitions(CAPTURES)
    for run in _every_run(instance):
        if (batch := batch_of(run)) and PARTITION_TAG not in run.tags:
            gone += [run.run_id] * search.partitions.issuperset(batch)
        elif RANGE_START_TAG not in run.tags:
            gone += [run.run_id] * _is_theirs(instance, run, search)
        elif search.partitions & {run.tags[RANGE_START_TAG], run.tags[RANGE_END_TAG]}:
            if others := [key for key in range_of(run, partition_keys) if key not in search.partitions]:
                instance.add_run_tags(run.run_id, {RANGE_START_TAG: others[0], RANGE_END_TAG: others[-1]})
            else:
                gone.append(run.run_id)
    for partitions, keys in ((CAPTURES, scope.captures), (RELEASES, scope.releases)):
        for key in keys:
            instance.delete_dynamic_partition(partitions, key)
    _clean_logs(home, gone, search)
    for run_id in gone:
        instance.run_storage.delete_run(run_id)
    engines = _engines(instance)
    folders = {home, *(Path(str(url.database)).parent for url in engines if url.get_backend_name() == "sqlite")}
    for path in sorted({path for folder in folders for path in folder.rglob("*.db")}):
        _clean_file(path, instance, search)
    for engine in (engine for url, engine in engines.items() if url.get_backend_name() == "postgresql"):
        with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            _clean(connection, instance, search)
            tables = {*_BODIES, "run_tags", "asset_event_tags", "dynamic_partitions"}
            for table in sorted(tables & set(sql.inspect(connection).get_table_names())):
                connection.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {table}")


class _Search:
    """A search for an erasure's ids and names in Dagster's JSON."""

    def __init__(self, scope: Scope) -> None:
        traces = scope.traces
        self._mentions, self.ids = traces.anything, {*scope.captures, *traces.ids}
        self._whole = {*self.ids, *traces.people, *traces.files}
        self.partitions = {*scope.captures, *scope.releases}
        clues = {*self._mentions.clues, *(json.dumps(name).lower() for name in self._whole)}
        clues |= {f'"{name}\\'.lower() for name in scope.captures}  # in JSON that is inside JSON
        clues |= {json.dumps(name).lower() for name in scope.releases}
        self._clues = sorted(clues)

    def may_be_in(self, texts: Collection[str | None]) -> list[bool]:
        """Return which texts may name them. It is quick, and may say yes wrongly but never no."""
        if not self._clues:
            return [False] * len(texts)
        column = pl.Series(list(texts), dtype=pl.String)
        return column.str.contains_any(self._clues, ascii_case_insensitive=True).fill_null(False).to_list()

    def is_in(self, text: str) -> bool:
        """Return whether a text names them."""
        return text in self._whole or self._mentions.is_in(re.sub(r"base64,[\w+/=]+", "", text))

    def is_anywhere_in(self, value: Any) -> bool:
        """Return whether any text in a JSON value names them."""
        if isinstance(value, dict):
            return any(self.is_anywhere_in(item) for key, item in value.items() if not key.startswith("__"))
        if isinstance(value, list):
            return any(map(self.is_anywhere_in, value))
        return isinstance(value, str) and self.is_in(value)

    def is_of_their_partition(self, value: Any) -> bool:
        """Return whether an event is about one of their partitions."""
        if not isinstance(value, dict):
            return False
        partition = value.get("partition")
        is_theirs = isinstance(partition, str) and partition in self.partitions
        return is_theirs or any(map(self.is_of_their_partition, value.values()))

    def cleaned(self, value: Any, key: str = "", is_text: bool = False) -> Any:
        """Return a JSON value without them. A text goes whole, since the words around a name are theirs too."""
        if isinstance(value, dict):
            if "key_ranges" in value and self.is_anywhere_in(value["key_ranges"]):  # the run's tags say the same
                return None
            return {
                inner: item if inner in _TYPE_NAMES else self.cleaned(item, inner, is_text or inner in _OF_USERS)
                for inner, item in value.items()
            }
        if isinstance(value, list):
            if key in _PARTITION_LISTS:
                return [item for item in value if not (isinstance(item, str) and item in self.ids)]
            if key == "records":
                return [row for row in value if not self.is_anywhere_in(row)]
            return [self.cleaned(item, key, is_text) for item in value]
        if isinstance(value, str) and not is_text and key not in _TEXTS and value.startswith('{"'):
            with suppress(ValueError):  # a backfill of assets keeps its partitions as JSON inside its JSON
                return value if (cleaned := self.cleaned(inner := json.loads(value))) == inner else json.dumps(cleaned)
        return ERASED if isinstance(value, str) and (is_text or key in _TEXTS) and self.is_in(value) else value


def _every_run(instance: dg.DagsterInstance) -> Iterator[dg.DagsterRun]:
    cursor = None
    while runs := instance.get_runs(cursor=cursor, limit=_ROWS_AT_ONCE):
        yield from runs
        cursor = runs[-1].run_id


def _is_theirs(instance: dg.DagsterInstance, run: dg.DagsterRun, search: _Search) -> bool:
    """Return whether a run is of their partition, or is an upload's or an amendment's that names them."""
    if partition := run.tags.get(PARTITION_TAG):
        return partition in search.partitions
    if not (config := run.run_config.get("ops")) or run.status is dg.DagsterRunStatus.STARTED:
        return False
    if search.is_anywhere_in(config):
        return True
    events = instance.all_logs(run.run_id)
    has_other_work = any(event.asset_materialization for event in events)  # as a build has
    return not has_other_work and any(search.is_in(event.user_message) for event in events)


def _engines(instance: dg.DagsterInstance) -> dict[sql.URL, sql.Engine]:
    """Return the engines of runs, events and ticks, wherever dagster.yaml puts them."""
    storages: dict[str, Any] = {
        name: getattr(instance, name) for name in ("run_storage", "event_log_storage", "schedule_storage")
    }
    engines = {}
    for name, storage in storages.items():
        inner = getattr(getattr(storage, "_storage", None), name, storage)  # one `storage:` block wraps all three
        connect: Callable[[], Any] | None = getattr(inner, "index_connection", getattr(inner, "connect", None))
        if connect:
            with connect() as connection:
                engines[connection.engine.url] = connection.engine
    return {url: engine for url, engine in engines.items() if not str(url.database).startswith(("file:", ":memory:"))}


def _clean_file(path: Path, instance: dg.DagsterInstance, search: _Search) -> None:
    """Each run has a file of its own, beside the three that all runs share."""
    files = [path.with_name(path.name + suffix) for suffix in ("-wal", "-shm", "-journal", "")]
    is_of_a_run = bool(re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", path.stem))
    if is_of_a_run and not instance.has_run(path.stem):
        for file in files:
            file.unlink(missing_ok=True)
        return
    engine = sql.create_engine(
        sql.URL.create("sqlite", database=str(path)), poolclass=sql.NullPool, connect_args={"timeout": _BUSY_S}
    )
    with engine.begin() as connection:
        connection.exec_driver_sql("PRAGMA secure_delete = ON")
        is_changed = _clean(connection, instance, search, is_of_a_run=is_of_a_run)
    if is_changed or not is_of_a_run:
        with closing(sqlite3.connect(path, _BUSY_S, isolation_level=None)) as database:
            database.execute("VACUUM")
            if database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise StorageError(f"{path} is being read, so its log was not emptied. Run `egodata erase` again.")


def _clean(
    connection: sql.Connection, instance: dg.DagsterInstance, search: _Search, *, is_of_a_run: bool = False
) -> bool:
    """Return whether any text was changed."""
    tables = {"event_logs"} if is_of_a_run else set(sql.inspect(connection).get_table_names())
    if is_of_a_run and not sql.inspect(connection).has_table("event_logs"):
        return False
    if "asset_check_executions" in tables:  # a check that never ran has its partition only in this column
        for partitions in batched(sorted(search.partitions), _ROWS_AT_ONCE):
            delete = sql.text("delete from asset_check_executions where partition in :keys")
            connection.execute(delete.bindparams(sql.bindparam("keys", list(partitions), expanding=True)))
    changed = [_clean_table(connection, table, search) for table in _BODIES if table in tables]
    if "event_logs" in tables and not is_of_a_run:
        _drop_what_has_no_run(connection, instance)
    return any(changed)


def _drop_what_has_no_run(connection: sql.Connection, instance: dg.DagsterInstance) -> None:
    """Also what earlier erasures left, and the runs of one that was stopped."""
    named = "select run_id from event_logs union select run_id from asset_check_executions"
    runs = {run for run in connection.scalars(sql.text(named)) if run}
    for some in batched(sorted(runs - set(instance.get_run_ids())), _ROWS_AT_ONCE):
        for statement in (
            "delete from asset_event_tags where event_id in (select id from event_logs where run_id in :runs)",
            "delete from asset_check_executions where run_id in :runs",
            "delete from event_logs where run_id in :runs",
        ):
            connection.execute(sql.text(statement).bindparams(sql.bindparam("runs", list(some), expanding=True)))
    latest = sql.text(
        "select id, event, run_id from event_logs where asset_key = :key "
        "and dagster_event_type = 'ASSET_MATERIALIZATION' order by id desc limit 1"
    )
    update = sql.text(  # Dagster works the status of each partition out again
        "update asset_keys set last_materialization = :record, last_run_id = :run, cached_status_data = null "
        "where asset_key = :key"
    )
    for key in connection.scalars(sql.text("select asset_key from asset_keys")).all():
        row = connection.execute(latest, {"key": key}).first()
        record = row and dg.EventLogRecord(row.id, dg.deserialize_value(row.event, dg.EventLogEntry))
        connection.execute(
            update, {"key": key, "run": row and row.run_id, "record": record and dg.serialize_value(record)}
        )


def _clean_table(connection: sql.Connection, table: str, search: _Search) -> bool:
    column, is_changed = _BODIES[table], False
    key, last = ("daemon_type", "") if table == "daemon_heartbeats" else ("id", 0)
    select = sql.text(f"select {key}, {column} from {table} where {key} > :last order by {key} limit {_ROWS_AT_ONCE}")
    while rows := connection.execute(select, {"last": last}).all():
        last = rows[-1][0]
        for (name, body), is_doubtful in zip(rows, search.may_be_in([row[1] for row in rows]), strict=True):
            value = json.loads(body) if is_doubtful else None
            if (table in _MADE_AGAIN and search.is_anywhere_in(value)) or (
                table in _OF_PARTITIONS and search.is_of_their_partition(value)
            ):
                if table == "event_logs":
                    connection.execute(sql.text("delete from asset_event_tags where event_id = :name"), {"name": name})
                connection.execute(sql.text(f"delete from {table} where {key} = :name"), {"name": name})
                is_changed = True
            elif (cleaned := search.cleaned(value)) != value:
                update = sql.text(f"update {table} set {column} = :body where {key} = :name")
                connection.execute(update, {"name": name, "body": json.dumps(cleaned)})
                is_changed = True
    return is_changed


def _clean_logs(home: Path, gone: Collection[str], search: _Search) -> None:
    """Remove their names from what runs printed, in Dagster's folder and in a deployment's bucket."""

    def names_them(data: bytes) -> bool:
        text = data.decode(errors="replace")
        return search.may_be_in([text])[0] and search.is_in(text)

    for run in gone:
        shutil.rmtree(home / "storage" / run, ignore_errors=True)
    for path in (path for folder in ("storage", "logs") for path in (home / folder).rglob("*") if path.is_file()):
        if names_them(data := path.read_bytes()):
            path.write_bytes(b"".join(line for line in data.splitlines(keepends=True) if not names_them(line)))
    if bucket := os.environ.get("EGODATA_LOG_BUCKET"):
        store, runs = open_store(f"s3://{bucket}", eraser_client), set(gone)

        def clean(key: str) -> None:
            if runs.intersection(key.split("/")) or names_them(store.read(key) or b""):
                store.purge(key)

        keys = [entry.key for entry in store.list(_LOG_PREFIX)]
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
            list(threads.map(clean, keys))
        for version in store.earlier(_LOG_PREFIX):
            store.purge_version(version)
