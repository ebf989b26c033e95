"""Commits on asyncpg. A batch that changes only `runs`, `journal` and `steps` is one round trip."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import cache
from itertools import count
from typing import Any, Final

from sqlalchemy import Boolean, Integer, Table
from sqlalchemy.dialects import postgresql
from sqlalchemy.ext.asyncio import AsyncConnection

from dure.events.base import as_text
from dure.store import rows
from dure.store.commits import Change
from dure.store.db import safe_text
from dure.store.tables import runs, steps
from dure.store.writer import Writer

_KINDS: Final[dict[str, Any]] = {"seen": Integer(), "guessed": Boolean()}
_MOVED: Final = (*rows.RUN_CHANGES, "seen")
_BORN: Final = (*rows.RUN_COLUMNS, "guessed")
_REMEMBERED: Final = """EXISTS (
    SELECT FROM notes
     WHERE principal = new.principal AND "user" = new."user" AND conversation_id = '' OFFSET 0)"""
"""The offset keeps the planner from reading all notes once, in place of one for each run."""


@cache
def _statement(moved: int, born: int, touched: bool) -> str:
    """Has only the parts that a batch needs, as each costs time even with no rows.

    `moved` and `born` count runs, up to two. A run that is not in `won` was changed by another
    executor first, and nothing is written for it.
    """
    numbers, parts, winners = count(1), {}, []

    def given(columns: Sequence[str], how_many: int) -> str:
        """Reads what `_parameters` makes."""
        if how_many == 1:
            fields = _fields(runs, columns, (f"${number}" for number in numbers))
            return f"SELECT {fields}, {json()} AS steps, ${next(numbers)}::bytea AS facts"
        return f"""
            SELECT {_fields(runs, columns, _elements())}, r->{len(columns)} AS steps, facts
              FROM ROWS FROM (jsonb_array_elements({json()}), unnest(${next(numbers)}::bytea[]))
                AS sent(r, facts)"""

    def json() -> str:
        return f"${next(numbers)}::text::jsonb"

    if moved:
        sent = given(_MOVED, moved)
        among = f"AND runs.id = ANY(${next(numbers)}::text[])" if moved > 1 else ""
        parts["moved"] = f"""
            UPDATE runs SET {_copied(rows.RUN_CHANGES[1:], "given")}
              FROM ({sent}) AS given
             WHERE runs.id = given.id AND runs.version = given.seen {among}
            RETURNING runs.id, runs.version, steps, facts"""
        winners.append("SELECT * FROM moved")
    if born:
        columns = _listed(rows.RUN_COLUMNS)
        parts["new"] = given(_BORN, born)
        parts["born"] = f"""
            INSERT INTO runs ({columns})
            SELECT {columns} FROM new WHERE NOT (guessed AND {_REMEMBERED})
                ON CONFLICT DO NOTHING RETURNING id"""
        # `IS TRUE` makes it one hashed set in place of a join.
        winners.append("SELECT id, version, steps, facts FROM new WHERE id IN (TABLE born) IS TRUE")
    won = f"({' UNION ALL '.join(winners)}) AS won"
    parts["facts"] = f"""
        INSERT INTO journal ({_listed(rows.JOURNAL_COLUMNS)})
        SELECT id, version, facts FROM {won} WHERE facts IS NOT NULL"""
    if touched:
        parts["touched"] = f"""
            INSERT INTO steps ({_listed(rows.STEP_COLUMNS)})
            SELECT {_fields(steps, rows.STEP_COLUMNS, _elements())}
              FROM (SELECT jsonb_array_elements(won.steps) AS r FROM {won}) AS sent
                ON CONFLICT (run_id, id) DO UPDATE SET {_copied(rows.STEP_CHANGES, "excluded")}"""
    named = ", ".join(f"{name} AS ({part})" for name, part in parts.items())
    return f"WITH {named} SELECT id FROM {won}"


def _parameters(changes: Sequence[Change], values: Sequence[rows.Row]) -> Sequence[Any]:
    """Several runs go as JSON, which is written several times faster than asyncpg's arrays."""
    if len(changes) == 1:
        return *values[0], as_text(changes[0].steps), changes[0].journal_entry
    sent = [(*row, change.steps) for row, change in zip(values, changes, strict=True)]
    return (as_text(sent), [change.journal_entry for change in changes]) if changes else ()


def _elements() -> Iterator[str]:
    return (f"(r->>{number})" for number in count())


def _fields(table: Table, columns: Sequence[str], values: Iterator[str]) -> str:
    """Gives as many of the values as there are columns these columns' names and types."""
    dialect = postgresql.dialect()  # type: ignore[no-untyped-call]
    kinds = {name: _KINDS.get(name) or table.c[name].type for name in columns}
    return ", ".join(
        f'{next(values)}::{kinds[name].compile(dialect)} AS "{name}"' for name in columns
    )


def _listed(columns: Sequence[str]) -> str:
    return ", ".join(f'"{name}"' for name in columns)


def _copied(columns: Sequence[str], source: str) -> str:
    return ", ".join(f"{name} = {source}.{name}" for name in columns)


_PLAN_ONCE: Final = "SET plan_cache_mode = force_generic_plan;" + "".join(
    f"SET enable_{way} = off;" for way in ("seqscan", "bitmapscan", "nestloop", "mergejoin", "sort")
)
"""A plan made while the tables were small must still use their keys once they have grown."""
_GRANT_LOCK: Final = f"SELECT pg_advisory_xact_lock({0x64757265})"
_LOCK: Final = "SELECT 1 FROM runs WHERE id = $1 FOR UPDATE"


class PostgresWriter(Writer):
    _connection: AsyncConnection | None = None
    _driver: Any = None

    async def commit(self, changes: Sequence[Change]) -> set[str]:
        if all(change.plain for change in changes):
            return await self._write_runs(changes) if changes else set()
        async with self._transaction():
            won = await self._write_runs(changes)
            for write in self._side_writes([one for one in changes if one.run.id in won]):
                await self._driver.executemany(*write)
        return won

    async def _write_runs(self, changes: Sequence[Change]) -> set[str]:
        old, new = [one for one in changes if one.seen], [one for one in changes if not one.seen]
        moved = [(*rows.run_changes(one.run, one.due_at), one.seen) for one in old]
        born = [(*rows.run_row(one.run, one.due_at), one.guessed) for one in new]
        touched = any(one.steps for one in changes)
        statement = _statement(min(len(old), 2), min(len(new), 2), touched)
        among = [[one.run.id for one in old]] if len(old) > 1 else []
        values = *_parameters(old, moved), *among, *_parameters(new, born)
        return {row[0] for row in await self._call("fetch", statement, *values)}

    def _granting(self) -> AbstractAsyncContextManager[None]:
        return self._transaction(_GRANT_LOCK)

    @asynccontextmanager
    async def locking(self, run_id: str) -> AsyncIterator[None]:
        async with self._transaction():
            await self._call("fetch", _LOCK, safe_text(run_id))
            yield

    @asynccontextmanager
    async def _transaction(self, first: str = "") -> AsyncIterator[None]:
        """Joins one that is open. Closing the connection rolls it back."""
        if self._driver and self._driver.is_in_transaction():
            yield
            return
        await self._call("execute", f"BEGIN; {first}")
        try:
            yield
            await self._driver.execute("COMMIT")
        except BaseException:
            await self.close()
            raise

    async def _fetch_many(self, statement: str, values: list[rows.Row]) -> list[Any]:
        return list(await self._call("fetchmany", statement, values))

    async def _call(self, method: str, *arguments: Any) -> Any:
        """A connection on which anything went wrong is not used again."""
        try:
            return await getattr(self._driver or await self._connect(), method)(*arguments)
        except BaseException:
            await self.close()
            raise

    async def _connect(self) -> Any:
        self._connection = await self._store.engine.connect()
        driver: Any = (await self._connection.get_raw_connection()).driver_connection
        await driver.execute(_PLAN_ONCE)
        self._driver = driver
        return driver

    async def close(self) -> None:
        connection, self._connection, self._driver = self._connection, None, None
        if connection:
            await connection.invalidate()
            await connection.close()
