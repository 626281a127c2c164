"""Which commands are at work. Each holds something that ends with its process, however that ends.

On one machine that is a locked folder. In a deployment, where commands and sensors share no disk, it is a connection
to Postgres.
"""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from egodata_assets.core import settings
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.workdirs import living, workdir

if TYPE_CHECKING:
    import sqlalchemy as sql

_PREFIX = "egodata-command-"


@contextmanager
def command_at_work() -> Iterator[str]:
    """Tell the sensors that a command is processing captures, and yield the tag for its runs."""
    if url := settings.postgres_url():
        with _connection(url, name := _PREFIX + uuid.uuid4().hex):
            yield name
    else:
        with workdir(settings.home() / "commands") as folder:
            yield folder.name


def commands_at_work() -> set[str]:
    """Return the tags of the commands that are running."""
    if not (url := settings.postgres_url()):
        return living(settings.home() / "commands")
    with _connection(url, "egodata") as connection:
        names = connection.exec_driver_sql(
            "select application_name from pg_stat_activity where datname = current_database()"
        ).scalars()
        return {name for name in names if name and name.startswith(_PREFIX)}


@contextmanager
def try_lock(url: str, name: str) -> Iterator[bool]:
    """Yield whether a lock in Postgres was free. If it was, it is held until the block or this process ends."""
    with _connection(url, "egodata") as connection:
        yield bool(connection.exec_driver_sql("select pg_try_advisory_lock(hashtextextended(%s, 0))", (name,)).scalar())


@contextmanager
def _connection(url: str, name: str) -> Iterator["sql.Connection"]:
    import sqlalchemy as sql  # it takes longer to import than a small edit does

    options = {"application_name": name, "options": "-c tcp_keepalives_idle=60"}  # so that a dead host is noticed
    engine = sql.create_engine(url, poolclass=sql.NullPool, isolation_level="AUTOCOMMIT", connect_args=options)
    try:
        connection = engine.connect()
    except sql.exc.OperationalError as error:
        cause = str(error.orig).splitlines()[0]
        raise EgodataError(
            f"Cannot connect to Postgres ({cause}). Start it, or correct EGODATA_POSTGRES_URL."
        ) from None
    try:
        yield connection
    finally:
        connection.invalidate()  # closes it without a word to the server, which may have restarted meanwhile
