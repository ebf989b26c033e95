"""Commits on sqlite3.

They run on the event loop: the executor has nothing to do until its batch is committed, and a
thread would have to win the interpreter back after every row.
"""

import asyncio
import sqlite3
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import Any, Final

from dure.store import rows
from dure.store.commits import Change
from dure.store.db import SQLITE_BUSY_S, Store, tune_sqlite
from dure.store.writer import Writer


def _insert(table: str, columns: Sequence[str]) -> str:
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"


_BORN: Final = f"{_insert('runs', rows.RUN_COLUMNS)} ON CONFLICT DO NOTHING"
_SET: Final = ", ".join(f"{name} = ?{n}" for n, name in enumerate(rows.RUN_CHANGES[1:], 2))
_MOVED: Final = f"UPDATE runs SET {_SET} WHERE id = ?1 AND version = ?{len(rows.RUN_CHANGES) + 1}"
_FACTS: Final = _insert("journal", rows.JOURNAL_COLUMNS)
_COPIED: Final = ", ".join(f"{name} = excluded.{name}" for name in rows.STEP_CHANGES)
_TOUCHED: Final = f"{_insert('steps', rows.STEP_COLUMNS)} ON CONFLICT DO UPDATE SET {_COPIED}"
_REMEMBERING: Final = (
    "SELECT 1 FROM notes WHERE principal = ? AND user = ? AND conversation_id = '' LIMIT 1"
)
_POLL_S: Final = 0.001


class SqliteWriter(Writer):
    def __init__(self, store: Store, *, keep_memory: bool) -> None:
        super().__init__(store, keep_memory=keep_memory)
        self._db = sqlite3.connect(store.engine.url.database or "", isolation_level=None)
        tune_sqlite(self._db)
        self._db.execute("PRAGMA busy_timeout = 0")
        self._db.execute("PRAGMA cache_size = -32000")

    async def commit(self, changes: Sequence[Change]) -> set[str]:
        db = self._db
        if not changes:
            return set()
        async with self._transaction():
            won = [change for change in changes if self._write_run(change)]
            entries = [(one.run.id, one.run.seq, one.journal_entry) for one in won if one.facts]
            db.executemany(_FACTS, entries)
            db.executemany(_TOUCHED, [row for change in won for row in change.steps])
            for write in self._side_writes(won):
                db.executemany(*write)
        return {change.run.id for change in won}

    def _begin(self) -> bool:
        """False while someone else is writing, as waiting here would stop the event loop."""
        try:
            self._db.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                raise
        return self._db.in_transaction

    async def _wait_to_begin(self) -> None:
        async with self._store.sqlite_writer:
            deadline = time.monotonic() + SQLITE_BUSY_S
            while not self._begin():
                if time.monotonic() > deadline:
                    raise sqlite3.OperationalError("database is locked")
                await asyncio.sleep(_POLL_S)

    def locking(self, run_id: str) -> AbstractAsyncContextManager[None]:
        return nullcontext()  # There is no other executor.

    def _write_run(self, change: Change) -> int:
        """No row means that the run is not at the version that was decided on."""
        if not change.seen:
            owner = (change.run.principal, change.run.user or "")
            if change.guessed and self._db.execute(_REMEMBERING, owner).fetchall():
                return 0
            return self._db.execute(_BORN, rows.run_row(change.run, change.due_at)).rowcount
        changed = rows.run_changes(change.run, change.due_at)
        return self._db.execute(_MOVED, (*changed, change.seen)).rowcount

    @asynccontextmanager
    async def _transaction(self) -> AsyncIterator[None]:
        if not self._begin():
            await self._wait_to_begin()
        with self._db:
            yield

    def _granting(self) -> AbstractAsyncContextManager[None]:
        return self._transaction()

    async def _fetch_many(self, statement: str, values: list[rows.Row]) -> list[Any]:
        return [row for some in values for row in self._db.execute(statement, some)]

    async def close(self) -> None:
        self._db.close()
