"""The executor's busiest statements, on asyncpg itself: each is one round trip."""

from collections.abc import Sequence
from typing import Any, Final

from sqlalchemy import Table
from sqlalchemy.dialects import postgresql
from sqlalchemy.ext.asyncio import AsyncConnection

from dure.store import rows
from dure.store.commits import Change
from dure.store.db import Store
from dure.store.notes import Owner
from dure.store.tables import journal, runs, steps


def _statement() -> str:
    """Each table's rows arrive as one array a column. No row in `won` means that another
    executor got there first, and then nothing is written for that run."""
    numbers = iter(range(1, 100))
    dialect = postgresql.dialect()  # type: ignore[no-untyped-call]

    def given(table: Table, columns: Sequence[str]) -> str:
        types = [
            table.c["version" if name == "seen" else name].type.compile(dialect) for name in columns
        ]
        arrays = ", ".join(f"${next(numbers)}::{kind}[]" for kind in types)
        return f"unnest({arrays}) AS given({listed(columns)})"

    def listed(columns: Sequence[str]) -> str:
        return ", ".join(f'"{name}"' for name in columns)

    def copied(columns: Sequence[str], source: str) -> str:
        return ", ".join(f"{name} = {source}.{name}" for name in columns)

    return f"""
    WITH moved AS (
        UPDATE runs SET {copied(rows.RUN_CHANGES[1:], "given")}
          FROM {given(runs, (*rows.RUN_CHANGES, "seen"))}
         WHERE runs.id = ANY($1) AND runs.id = given.id AND runs.version = given.seen
        RETURNING runs.id
    ), born AS (
        INSERT INTO runs ({listed(rows.RUN_COLUMNS)})
        SELECT * FROM {given(runs, rows.RUN_COLUMNS)} ON CONFLICT DO NOTHING RETURNING id
    ), won AS (
        SELECT id FROM moved UNION ALL SELECT id FROM born
    ), facts AS (
        INSERT INTO journal ({listed(rows.JOURNAL_COLUMNS)})
        SELECT * FROM {given(journal, rows.JOURNAL_COLUMNS)} WHERE run_id IN (SELECT id FROM won)
    ), touched AS (
        INSERT INTO steps ({listed(rows.STEP_COLUMNS)})
        SELECT * FROM {given(steps, rows.STEP_COLUMNS)} WHERE run_id IN (SELECT id FROM won)
        ON CONFLICT (run_id, id) DO UPDATE SET {copied(rows.STEP_CHANGES, "excluded")}
    )
    SELECT id FROM won"""


_COMMIT: Final = _statement()
_PLAN_ONCE: Final = "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off"
"""A plan made while the tables were small must still use their keys once they have grown."""
_REMEMBERING: Final = """
SELECT 1 FROM notes
 WHERE principal = ANY($1::text[]) AND "user" = ANY($2::text[]) AND conversation_id = '' LIMIT 1"""


class DirectPostgres:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._connection: AsyncConnection | None = None
        self._driver: Any = None

    async def commit(self, changes: Sequence[Change]) -> set[str] | None:
        moved = [(*rows.run_changes(one.run, one.due_at), one.seen) for one in changes if one.seen]
        born = [rows.run_row(one.run, one.due_at) for one in changes if not one.seen]
        won = await self._fetch(
            _COMMIT,
            *_columns(moved, len(rows.RUN_CHANGES) + 1),
            *_columns(born, len(rows.RUN_COLUMNS)),
            *_columns([one.journal_row for one in changes if one.facts], len(rows.JOURNAL_COLUMNS)),
            *_columns([row for one in changes for row in one.steps], len(rows.STEP_COLUMNS)),
        )
        return {row[0] for row in won}

    async def any_remembers(self, owners: Sequence[Owner]) -> bool:
        return bool(await self._fetch(_REMEMBERING, *_columns(owners, 2)))

    async def _fetch(self, statement: str, *arrays: Sequence[Any]) -> Any:
        try:
            return await (self._driver or await self._connect()).fetch(statement, *arrays)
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


def _columns(table: Sequence[rows.Row], width: int) -> Sequence[Sequence[Any]]:
    return list(zip(*table, strict=True)) or [()] * width
