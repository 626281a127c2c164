"""Dagster's own Postgres storage, without a new connection for every query, which was a quarter of a run's cost."""

import os
from functools import cache
from typing import Any

import sqlalchemy as sql
from dagster_postgres import DagsterPostgresStorage
from dagster_postgres.utils import pg_url_from_config


@cache
def _engine(url: str) -> sql.Engine:
    engine = sql.create_engine(url, isolation_level="AUTOCOMMIT", pool_size=2, max_overflow=-1, pool_pre_ping=True)
    os.register_at_fork(after_in_child=lambda: engine.dispose(close=False))
    return engine


class Storage(DagsterPostgresStorage):
    """Postgres storage whose three parts share one pool of connections."""

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> "Storage":
        """Create it from the settings in dagster.yaml."""
        storage = cls(url := pg_url_from_config(config_value), inst_data=inst_data)
        for part in (storage._run_storage, storage._event_log_storage, storage._schedule_storage):
            part._engine = _engine(url)
        return storage
