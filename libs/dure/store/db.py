"""Opens the database. Each module of this package defines its own tables on `metadata`."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Final

from sqlalchemy import URL, Dialect, MetaData, Table, Text, TypeDecorator, event, make_url
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from dure.settings import ConfigError, Settings
from dure.telemetry import health

log = logging.getLogger(__name__)

metadata = MetaData()
SQLITE_BUSY_S: Final = 30


def safe_text(text: str) -> str:
    """Without NUL and lone surrogates, which PostgreSQL's text cannot hold."""
    return text.encode(errors="replace").decode().replace("\x00", "\ufffd")


class SafeText(TypeDecorator[str]):
    """For names and for text that is searched. What must come back whole is stored as bytes."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return None if value is None else safe_text(value)


class Store:
    def __init__(self, engine: AsyncEngine) -> None:
        self.engine = engine
        self.postgres = engine.dialect.name == "postgresql"
        # SQLite begins no transaction for a read, and a cancel could catch it changing its level.
        self._reader = (
            engine.execution_options(isolation_level="AUTOCOMMIT") if self.postgres else engine
        )
        self.sqlite_writer = asyncio.Lock()
        """SQLite has one writer. Queueing here is fairer and faster than its busy handler."""

    @asynccontextmanager
    async def read(self) -> AsyncIterator[AsyncConnection]:
        """No transaction: each statement sees what is committed by then."""
        async with self._reader.connect() as connection:
            yield connection

    @asynccontextmanager
    async def write(self) -> AsyncIterator[AsyncConnection]:
        """One transaction. Never wait for the network inside it."""
        if self.postgres:
            async with self.engine.begin() as connection:
                yield connection
            return
        async with self.sqlite_writer, self.engine.begin() as connection:
            # A transaction that reads first could not wait for the write lock later.
            await connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    async def ping(self) -> None:
        async with self.read() as connection:
            await connection.exec_driver_sql("SELECT 1")

    def insert(self, table: Table) -> postgresql.Insert | sqlite.Insert:
        return postgresql.insert(table) if self.postgres else sqlite.insert(table)


@asynccontextmanager
async def open_store(settings: Settings) -> AsyncIterator[Store]:
    """Waits for a database that is not up yet, and brings its tables up to date."""
    from dure.store import migrate  # It imports the modules that define tables, and they this one.

    store = Store(create_engine(settings))
    try:
        await _wait_until_up(store)
        await (migrate.upgrade(store) if settings.provision else migrate.check(store))
        with health.depending_on("store", store.ping):
            yield store
    finally:
        await store.engine.dispose()


def database_url(settings: Settings) -> URL:
    if not settings.database_url:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = settings.data_dir / f"{settings.namespace}.db"
        return URL.create("sqlite+aiosqlite", database=str(path))
    try:
        url = make_url(settings.database_url)
    except (ArgumentError, ValueError):
        raise ConfigError(
            "DURE_DATABASE_URL is no URL. Write postgresql://user@host/name."
        ) from None
    if url.get_backend_name() == "sqlite":
        return url.set(drivername="sqlite+aiosqlite")
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise ConfigError("DURE_DATABASE_URL must start with postgresql:// or sqlite://.")
    query = {"ssl" if key == "sslmode" else key: value for key, value in url.query.items()}
    return url.set(drivername="postgresql+asyncpg", query=query)


def create_engine(settings: Settings) -> AsyncEngine:
    url = database_url(settings)
    options: dict[str, Any] = {
        "pool_size": settings.database_pool,
        "max_overflow": 0,
        "hide_parameters": True,
    }
    if url.get_backend_name() == "sqlite":
        engine = create_async_engine(url, connect_args={"timeout": SQLITE_BUSY_S}, **options)
        event.listen(engine.sync_engine, "connect", lambda dbapi, _: tune_sqlite(dbapi))
        return engine
    # A process that freezes inside a transaction must not keep its row locks.
    server = {"idle_in_transaction_session_timeout": "3000"}
    return create_async_engine(url, connect_args={"server_settings": server}, **options)


def tune_sqlite(connection: Any) -> None:
    cursor = connection.cursor()
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
        cursor.execute(f"PRAGMA {pragma}")
    cursor.close()


async def _wait_until_up(store: Store) -> None:
    where = store.engine.url.render_as_string(hide_password=True)
    waited = 0
    while True:
        try:
            async with store.engine.connect():
                return
        except Exception as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            starting = getattr(cause, "sqlstate", "") == "57P03" or "locked" in str(cause)
            if not (starting or isinstance(cause, OSError)):
                raise ConfigError(f"Cannot open the database {where}: {cause}") from None
            if waited % 50 == 5:
                log.warning("Waiting for the database %s: %s", where, cause)
        waited += 1
        await asyncio.sleep(0.2)
