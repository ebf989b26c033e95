"""The executor's busiest statements, on sqlite3 itself.

They run on the event loop: the executor has nothing to do until its batch is committed, and a
thread would have to win the interpreter back after every row.
"""

import sqlite3
from collections.abc import Sequence
from typing import Final

from dure.store import rows
from dure.store.commits import Change
from dure.store.db import Store, tune_sqlite
from dure.store.notes import Owner


def _insert(table: str, columns: Sequence[str]) -> str:
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"


_BORN: Final = f"{_insert('runs', rows.RUN_COLUMNS)} ON CONFLICT DO NOTHING"
_SET: Final = ", ".join(f"{name} = ?{n}" for n, name in enumerate(rows.RUN_CHANGES[1:], 2))
_MOVED: Final = f"UPDATE runs SET {_SET} WHERE id = ?1 AND version = ?{len(rows.RUN_CHANGES) + 1}"
_FACTS: Final = _insert("journal", rows.JOURNAL_COLUMNS)
_COPIED: Final = ", ".join(f"{name} = excluded.{name}" for name in rows.STEP_CHANGES)
_TOUCHED: Final = f"{_insert('steps', rows.STEP_COLUMNS)} ON CONFLICT DO UPDATE SET {_COPIED}"
_REMEMBERING: Final = (
    "SELECT 1 FROM notes WHERE principal = ? AND user = ? AND conversation_id = ''"
)


class DirectSqlite:
    def __init__(self, store: Store) -> None:
        self._db = sqlite3.connect(store.engine.url.database or "", isolation_level=None)
        tune_sqlite(self._db)
        self._db.execute("PRAGMA busy_timeout = 0")
        self._db.execute("PRAGMA cache_size = -32000")

    async def commit(self, changes: Sequence[Change]) -> set[str] | None:
        """None while someone else is writing, as this connection never waits."""
        db = self._db
        try:
            db.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError:
            return None
        with db:
            won = [change for change in changes if self._write_run(change)]
            db.executemany(_FACTS, [change.journal_row for change in won if change.facts])
            db.executemany(_TOUCHED, [row for change in won for row in change.steps])
        return {change.run.id for change in won}

    def _write_run(self, change: Change) -> int:
        """No row means that the run is not at the version that was decided on."""
        if not change.seen:
            return self._db.execute(_BORN, rows.run_row(change.run, change.due_at)).rowcount
        changed = rows.run_changes(change.run, change.due_at)
        return self._db.execute(_MOVED, (*changed, change.seen)).rowcount

    async def any_remembers(self, owners: Sequence[Owner]) -> bool:
        return any(self._db.execute(_REMEMBERING, owner).fetchall() for owner in owners)

    async def close(self) -> None:
        self._db.close()
