"""Reads runs back from their journals."""

from collections.abc import Collection
from itertools import groupby
from typing import Any

from sqlalchemy import bindparam, select
from sqlalchemy.ext.asyncio import AsyncConnection

from dure.events.base import decode
from dure.events.facts import Fact
from dure.runs.apply import replay
from dure.runs.state import Run
from dure.store.db import Store, safe_text
from dure.store.tables import journal, runs

_FACTS = list[Fact]
_AFTER = (
    select(journal.c.facts)
    .where(journal.c.run_id == bindparam("run"), journal.c.seq > bindparam("seq"))
    .order_by(journal.c.seq)
)
_WHOLE = (
    select(journal.c.run_id, journal.c.facts)
    .where(journal.c.run_id.in_(bindparam("runs", expanding=True)))
    .order_by(journal.c.run_id, journal.c.seq)
)


async def read_journal(store: Store, run_id: str, seq: int = 0) -> list[Fact]:
    """The facts after `seq`. Pass them through `public` before a caller sees them."""
    async with store.read() as connection:
        rows = await connection.scalars(_AFTER, {"run": safe_text(run_id), "seq": seq})
    return [fact for row in rows for fact in _facts(row) if fact.seq > seq]


async def load_run(store: Store, run_id: str) -> Run | None:
    facts = await read_journal(store, run_id)
    return replay(facts) if facts else None


async def lock_runs(connection: AsyncConnection, run_ids: Collection[str]) -> dict[str, Any]:
    """The `due_at` of each run that exists. Nobody changes them until the transaction ends."""
    found = select(runs.c.id, runs.c.due_at).where(runs.c.id.in_(run_ids)).order_by(runs.c.id)
    return {row.id: row.due_at for row in await connection.execute(found.with_for_update())}


async def read_journals(
    connection: AsyncConnection, run_ids: Collection[str]
) -> dict[str, list[bytes]]:
    """The stored rows of each run that exists, for `facts_of`."""
    rows = await connection.execute(_WHOLE, {"runs": list(run_ids)})
    return {run: [row[1] for row in group] for run, group in groupby(rows, lambda row: row[0])}


def facts_of(rows: list[bytes]) -> list[Fact]:
    return [fact for row in rows for fact in _facts(row)]


def _facts(row: bytes) -> list[Fact]:
    return decode(row, _FACTS)


async def owner_of(store: Store, run_id: str) -> str | None:
    """The run's principal, if there is such a run."""
    query = select(runs.c.principal).where(runs.c.id == safe_text(run_id))
    async with store.read() as connection:
        principal: str | None = await connection.scalar(query)
    return principal
