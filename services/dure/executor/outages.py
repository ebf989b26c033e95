"""Tells a database or bus that is away from a fault in a message."""

import asyncio
import logging
import sqlite3
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import nats.errors
from asyncpg import InterfaceError, InternalClientError, PostgresError
from sqlalchemy.exc import SQLAlchemyError

log = logging.getLogger(__name__)

_REFUSED_DATA = ("22", "23", "54")
"""SQL states of values that the database will never take."""


def is_outage(error: Exception) -> bool:
    cause = getattr(error, "orig", None) or error
    if (
        str(getattr(cause, "sqlstate", ""))[:2] in _REFUSED_DATA
        or type(cause).__name__ == "IntegrityError"
    ):
        return False
    kinds = (
        SQLAlchemyError,
        sqlite3.OperationalError,
        PostgresError,
        InterfaceError,
        InternalClientError,
        OSError,
        nats.errors.Error,
    )
    return isinstance(error, kinds)


@asynccontextmanager
async def outages_tolerated(
    doing: str, then: Callable[[], None] | None = None
) -> AsyncIterator[None]:
    """Logs an outage and pauses, so that the loop around it can try again."""
    try:
        yield
    except Exception as error:
        if not is_outage(error):
            raise
        log.warning("Cannot %s for now: %r", doing, getattr(error, "orig", None) or error)
        await asyncio.sleep(0.25)
        if then:
            then()
