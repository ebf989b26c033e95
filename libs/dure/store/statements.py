"""Pieces of SQL that several of the store's modules use."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Final, TypeVar

from sqlalchemy import ColumnElement, Table, or_
from sqlalchemy.ext.asyncio import AsyncConnection

from dure.events.views import RunStatus, Status
from dure.store.db import Store
from dure.store.tables import runs, steps

T = TypeVar("T")
Condition = ColumnElement[bool]

LIVE_STATUSES: Final = [status.value for status in RunStatus if not status.ended]
LIVE: Final = runs.c.status.in_(LIVE_STATUSES)
QUEUED: Final = or_(steps.c.status == Status.REQUESTED.value, steps.c.waits == "worker")
"""The step is ready, and no worker has acknowledged it."""


def batches(values: Sequence[T], size: int = 5_000) -> Iterator[Sequence[T]]:
    """Both databases limit the parameters of one statement."""
    return (values[start : start + size] for start in range(0, len(values), size))


async def upsert(
    store: Store, connection: AsyncConnection, table: Table, rows: Sequence[Mapping[str, object]]
) -> None:
    if not rows:
        return
    insert = store.insert(table)
    rest = {
        column.name: insert.excluded[column.name] for column in table.c if not column.primary_key
    }
    statement = insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=rest)
    await connection.execute(statement, rows)
