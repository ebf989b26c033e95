"""Commits on asyncpg. A batch that changes only `runs`, `journal` and `steps` is one round trip."""

from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from functools import cache
from itertools import count
from typing import Any, Final

from sqlalchemy import Table
from sqlalchemy.dialects import postgresql
from sqlalchemy.ext.asyncio import AsyncConnection

from dure.events.base import as_text
from dure.store import rows
from dure.store.commits import Change
from dure.store.db import safe_text
from dure.store.notes import Owner
from dure.store.tables import journal, runs, steps
from dure.store.writer import Writer

_MOVED: Final = (*rows.RUN_CHANGES, "seen")


@cache
def _statement(moved: bool, born: bool, facts: bool, touched: bool) -> str:
    """Has only the parts that a batch needs, as each costs time even with no rows.

    Rows arrive as JSON, which is written several times faster than asyncpg's arrays. A run that
    is not in `won` was changed by another executor first, and nothing is written for it.
    """
    numbers, dialect = count(1), postgresql.dialect()  # type: ignore[no-untyped-call]

    def given(table: Table, columns: Sequence[str]) -> str:
        kinds = (table.c["version" if name == "seen" else name].type for name in columns)
        values = ", ".join(f"(r->>{n})::{kind.compile(dialect)}" for n, kind in enumerate(kinds))
        source = f"jsonb_array_elements(${next(numbers)}::text::jsonb) AS r"
        return f"(SELECT {values} FROM {source}) AS given({_listed(columns)})"

    def insert(table: Table, columns: Sequence[str], source: str = "") -> str:
        source = source or given(table, columns)
        return f"INSERT INTO {table.name} ({_listed(columns)}) SELECT * FROM {source}"

    def array(kind: str) -> str:
        return f"${next(numbers)}::{kind}[]"

    parts = {}
    if moved:
        parts["moved"] = f"""
            UPDATE runs SET {_copied(rows.RUN_CHANGES[1:], "given")} FROM {given(runs, _MOVED)}
            WHERE runs.id = ANY({array("text")}) AND runs.id = given.id
              AND runs.version = given.seen
            RETURNING runs.id"""
    if born:
        parts["born"] = f"{insert(runs, rows.RUN_COLUMNS)} ON CONFLICT DO NOTHING RETURNING id"
    won = " UNION ALL ".join(f"SELECT id FROM {name}" for name in parts)
    if facts:
        arrays = f"unnest({array('text')}, {array('integer')}, {array('bytea')}) AS given(run_id)"
        parts["facts"] = f"{insert(journal, rows.JOURNAL_COLUMNS, arrays)} WHERE run_id IN ({won})"
    if touched:
        parts["touched"] = f"""{insert(steps, rows.STEP_COLUMNS)} WHERE run_id IN ({won})
            ON CONFLICT (run_id, id) DO UPDATE SET {_copied(rows.STEP_CHANGES, "excluded")}"""
    return f"WITH {', '.join(f'{name} AS ({part})' for name, part in parts.items())} {won}"


def _listed(columns: Sequence[str]) -> str:
    return ", ".join(f'"{name}"' for name in columns)


def _copied(columns: Sequence[str], source: str) -> str:
    return ", ".join(f"{name} = {source}.{name}" for name in columns)


_PLAN_ONCE: Final = "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off"
"""A plan made while the tables were small must still use their keys once they have grown."""
_REMEMBERING: Final = """
SELECT 1 FROM notes
 WHERE principal = ANY($1::text[]) AND "user" = ANY($2::text[]) AND conversation_id = '' LIMIT 1"""
_WAITING: Final = "SELECT 1 FROM guards WHERE name = ANY($1::text[]) AND slot IS NULL LIMIT 1"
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
        moved = [(*rows.run_changes(one.run, one.due_at), one.seen) for one in changes if one.seen]
        born = [rows.run_row(one.run, one.due_at) for one in changes if not one.seen]
        facts = [one.journal_row for one in changes if one.facts]
        touched = [row for one in changes for row in one.steps]
        values: list[Any] = [as_text(moved), [row[0] for row in moved]] if moved else []
        values += [as_text(born)] if born else ()
        values += zip(*facts, strict=True)
        values += [as_text(touched)] if touched else ()
        statement = _statement(bool(moved), bool(born), bool(facts), bool(touched))
        return {row[0] for row in await self._fetch(statement, *values)}

    async def any_remembers(self, owners: Sequence[Owner]) -> bool:
        return bool(await self._fetch(_REMEMBERING, *zip(*owners, strict=True)))

    async def any_waits(self, keys: Collection[str]) -> bool:
        return bool(await self._fetch(_WAITING, [safe_text(key) for key in keys]))

    @asynccontextmanager
    async def locking(self, run_id: str) -> AsyncIterator[None]:
        async with self._transaction():
            await self._fetch(_LOCK, safe_text(run_id))
            yield

    @asynccontextmanager
    async def _transaction(self) -> AsyncIterator[None]:
        """Joins one that is open. Closing the connection rolls it back."""
        if self._driver and self._driver.is_in_transaction():
            yield
            return
        await self._fetch("BEGIN")
        try:
            yield
            await self._driver.execute("COMMIT")
        except BaseException:
            await self.close()
            raise

    async def _fetch(self, statement: str, *values: Any) -> Any:
        try:
            return await (self._driver or await self._connect()).fetch(statement, *values)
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
