"""Brings the tables up to date. Alembic takes no lock and is slow to import, so it is called
only when there is something to migrate, and under a lock of ours."""

import pkgutil
from importlib import import_module
from pathlib import Path
from typing import Final

from sqlalchemy import Column, Connection, MetaData, String, Table, insert, inspect, select

import dure.store
from dure.settings import ConfigError
from dure.store.db import Store, metadata

SCRIPTS: Final = Path(__file__).with_name("migrations")
_LOCK: Final = int.from_bytes(b"dure")

version = Table("dure_version", MetaData(), Column("version_num", String(32), primary_key=True))
"""Alembic's own table, under a name that another application's does not have."""


def newest() -> str:
    """Revisions are numbered in order: `0001_first_tables.py`."""
    return max(path.name[:4] for path in (SCRIPTS / "versions").glob("[0-9]*.py"))


def all_tables() -> MetaData:
    for module in pkgutil.iter_modules(dure.store.__path__):
        import_module(f"dure.store.{module.name}")
    return metadata


async def stored_revision(store: Store) -> str | None:
    """None for an empty database. Raises for one that a newer Dure has migrated."""
    async with store.read() as connection:
        return await connection.run_sync(_revision)


async def check(store: Store) -> None:
    """For a service that may not change tables."""
    if (revision := await stored_revision(store)) != newest():
        state = f"is at revision {revision}" if revision else "has no tables yet"
        raise ConfigError(
            f"The database {state}; this Dure needs revision {newest()}. Run `dure migrate`.",
            code="store_outdated",
        )


async def upgrade(store: Store) -> None:
    """Safe from many processes at once: one migrates, in one transaction, and the others wait."""
    if await stored_revision(store) == newest():
        return
    tables = all_tables()
    async with store.write() as connection:
        if store.postgres:
            await connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            await connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_LOCK})")
        revision = await connection.run_sync(_revision)
        if revision is None:
            await connection.run_sync(_create, tables)
        elif revision != newest():
            await connection.run_sync(_migrate)


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table(version.name):
        return None
    revision: str | None = connection.scalar(select(version.c.version_num))
    if revision and revision > newest():
        raise ConfigError(
            f"The database is at revision {revision}, but this Dure knows only {newest()}. "
            "Upgrade Dure, or restore a backup from before the migration.",
            code="store_newer",
        )
    return revision


def _create(connection: Connection, tables: MetaData) -> None:
    if taken := sorted(tables.tables.keys() & inspect(connection).get_table_names()):
        raise ConfigError(
            f"The database has a table {taken[0]!r} that Dure did not create. "
            "Give Dure a database of its own."
        )
    tables.create_all(connection, checkfirst=False)
    version.create(connection)
    connection.execute(insert(version).values(version_num=newest()))


def _migrate(connection: Connection) -> None:
    from dure.store.migrations.runner import run_to_newest

    run_to_newest(connection)
