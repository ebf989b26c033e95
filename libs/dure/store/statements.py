"""Pieces of SQL that several of the store's modules use."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Final, TypeVar

from sqlalchemy import (
    ColumnElement,
    Delete,
    Select,
    Table,
    TextClause,
    Update,
    bindparam,
    or_,
    text,
)
from sqlalchemy.ext.asyncio import AsyncConnection

from dure.events.views import RunStatus, Status
from dure.store.db import Store
from dure.store.tables import runs, steps

T = TypeVar("T")
Condition = ColumnElement[bool]
Statement = TextClause | Select[Any] | Update | Delete
Write = tuple[Statement, list[dict[str, Any]]]
"""A statement, and the values to run it with."""

LIVE_STATUSES: Final = [status.value for status in RunStatus if not status.ended]
LIVE: Final = runs.c.status.in_(LIVE_STATUSES)
QUEUED: Final = or_(steps.c.status == Status.REQUESTED.value, steps.c.waits == "worker")
"""The step is ready, and no worker has acknowledged it."""


def batches(values: Sequence[T], size: int = 5_000) -> Iterator[Sequence[T]]:
    """Both databases limit the parameters of one statement."""
    return (values[start : start + size] for start in range(0, len(values), size))


def insert_into(table: Table, *, replacing: Sequence[str] = ()) -> TextClause:
    """For either database. Of a row that is there already, only `replacing` changes."""
    names = ", ".join(f'"{column.name}"' for column in table.c)
    values = ", ".join(f":{column.name}" for column in table.c)
    key = ", ".join(f'"{column.name}"' for column in table.primary_key)
    copied = ", ".join(f'"{name}" = excluded."{name}"' for name in replacing)
    conflict = f"({key}) DO UPDATE SET {copied}" if replacing else "DO NOTHING"
    statement = text(f"INSERT INTO {table.name} ({names}) VALUES ({values}) ON CONFLICT {conflict}")
    return statement.bindparams(*(bindparam(column.name, type_=column.type) for column in table.c))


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
