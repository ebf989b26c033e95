"""Connections for an operator's commands, which fail at once where a service would wait."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Final

import nats.errors
from cyclopts import Parameter
from sqlalchemy import URL
from sqlalchemy.exc import DBAPIError

from dure.bus import Bus, open_bus
from dure.events.errors import NotFound, Unavailable
from dure.settings import Settings
from dure.store import migrate
from dure.store.db import Store, create_engine, database_url
from dure.store.deployment import stored_id

CONNECT_TIMEOUT_S: Final = 10.0

DryRun = Annotated[bool, Parameter(negative=(), help="Count what would go, and delete nothing.")]


def counted(counts: dict[str, int]) -> str:
    """Such as `3 runs, 1 file`. The keys are plurals."""
    return ", ".join(
        f"{count:,} {(name.removesuffix('s') if count == 1 else name).replace('_', ' ')}"
        for name, count in counts.items()
    )


def existing_database(settings: Settings) -> URL:
    url = database_url(settings)
    if url.get_backend_name() == "sqlite" and not Path(url.database or "").is_file():
        raise NotFound(
            f"There is no store at {url.database}. Set DURE_DATABASE_URL or DURE_DATA as the "
            "services have it, or start Dure with `dure up`.",
            code="no_store",
        )
    return url


@asynccontextmanager
async def store_as_it_is(settings: Settings) -> AsyncIterator[Store]:
    store = Store(create_engine(settings))
    where = store.engine.url.render_as_string(hide_password=True).replace("+asyncpg", "")
    try:
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_S), store.engine.connect():
                pass
        except Exception as error:  # The drivers share no narrower base class.
            cause = error.orig if isinstance(error, DBAPIError) else error
            raise Unavailable(
                f"Cannot open the database {where}: {str(cause) or 'no answer'}. "
                "Check DURE_DATABASE_URL, and that the server is running."
            ) from None
        yield store
    except DBAPIError as error:
        raise Unavailable(
            f"The database {where} refused: {error.orig}. Check the rights of its user."
        ) from None
    finally:
        await store.engine.dispose()


@asynccontextmanager
async def current_store(settings: Settings) -> AsyncIterator[Store]:
    """One that exists, is up to date and is this namespace's."""
    existing_database(settings)
    async with store_as_it_is(settings) as store:
        await migrate.check(store)
        await stored_id(store, settings.namespace)
        yield store


@asynccontextmanager
async def jetstream_of(settings: Settings) -> AsyncIterator[Bus]:
    async with open_bus(settings, service=False) as bus:
        try:
            yield bus
        except nats.errors.TimeoutError:
            raise Unavailable(
                "JetStream did not answer. Check that this NATS user has the rights of `admin` "
                "(to provision) or `service` in `dure permissions`."
            ) from None
        except nats.errors.Error as error:
            reason = getattr(error, "description", None) or "it is not enabled"
            raise Unavailable(
                f"JetStream refused: {reason}. Start nats-server with --jetstream, and keep "
                "DURE_STREAM_MAX_BYTES and DURE_STREAM_REPLICAS within what it has."
            ) from None
