"""Writes a batch of decisions. A run whose stored version is not the one decided on loses."""

from collections.abc import Collection, Sequence
from typing import Any, Final

from sqlalchemy import bindparam, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from dure.events import facts as f
from dure.events.base import encode
from dure.runs.state import Run
from dure.store import guards, notes, rows
from dure.store.db import Store
from dure.store.tables import journal, run_files, runs, steps

_SIDE_FACTS: Final = frozenset(
    {
        f.KeysWanted,
        f.KeysGranted,
        f.KeysReleased,
        f.ScopeAdvanced,
        f.MemoryChanged,
        f.QuestionAnswered,
    }
)


class Change:
    """One run's part of a commit."""

    __slots__ = ("due_at", "encoded", "facts", "files", "plain", "run", "seen", "steps")

    def __init__(self, run: Run, facts: list[f.Fact], due_at: float | None) -> None:
        self.run, self.facts, self.due_at = run, facts, due_at
        self.seen = run.seq - len(facts)
        self.encoded = [encode(fact) for fact in facts]
        self.steps = [rows.step_row(run, run.steps[name]) for name in run.touched]
        run.touched.clear()
        may_have_files = run.has_files or run.has_stored
        self.files = list(rows.file_rows(run, facts)) if may_have_files else []
        self.plain = not self.files and _SIDE_FACTS.isdisjoint(map(type, facts))
        """It changes only `runs`, `journal` and `steps`."""

    @property
    def journal_row(self) -> rows.Row:
        return self.run.id, self.run.seq, b"[%b]" % b",".join(self.encoded)


_UPDATE_RUN: Final = update(runs).where(runs.c.id == bindparam("run"))
_LOCK: Final = (
    select(runs.c.id, runs.c.version, runs.c.due_at)
    .where(runs.c.id.in_(bindparam("runs", expanding=True)))
    .order_by(runs.c.id)
    .with_for_update()
)


async def lock(connection: AsyncConnection, run_ids: Collection[str]) -> dict[str, Any]:
    """The `version` and `due_at` of each run that exists, held until the transaction ends."""
    return {row.id: row for row in await connection.execute(_LOCK, {"runs": list(run_ids)})}


async def write(
    store: Store, connection: AsyncConnection, changes: Sequence[Change], *, keep_memory: bool
) -> set[str]:
    """Returns the runs that won. `keep_memory` is false when an MCP server holds the facts."""
    won = await _write_runs(store, connection, changes)
    changes = [change for change in changes if change.run.id in won]
    if written := [_named(rows.JOURNAL_COLUMNS, one.journal_row) for one in changes if one.facts]:
        await connection.execute(journal.insert(), written)
    await write_steps(store, connection, [row for one in changes for row in one.steps])
    if others := [change for change in changes if not change.plain]:
        if files := [row for change in others for row in change.files]:
            await connection.execute(store.insert(run_files).on_conflict_do_nothing(), files)
        await guards.write(store, connection, [(change.run, change.facts) for change in others])
        for change in others:
            await notes.write(store, connection, change.run, change.facts, keep_memory=keep_memory)
    return won


async def _write_runs(
    store: Store, connection: AsyncConnection, changes: Sequence[Change]
) -> set[str]:
    won: set[str] = set()
    if born := [one for one in changes if not one.seen]:
        insert = store.insert(runs).on_conflict_do_nothing().returning(runs.c.id)
        values = [_named(rows.RUN_COLUMNS, rows.run_row(one.run, one.due_at)) for one in born]
        won.update(await connection.scalars(insert, values))
    if older := {one.run.id: one for one in changes if one.seen}:
        stored = await lock(connection, older)
        current = [older[name] for name, row in stored.items() if row.version == older[name].seen]
        won.update(one.run.id for one in current)
        moved = [one for one in current if one.facts or one.due_at != stored[one.run.id].due_at]
        await update_runs(connection, [rows.run_changes(one.run, one.due_at) for one in moved])
    return won


async def update_runs(connection: AsyncConnection, changed: Sequence[rows.Row]) -> None:
    if changed:
        names = ("run", *rows.RUN_CHANGES[1:])
        await connection.execute(_UPDATE_RUN, [_named(names, row) for row in changed])


async def write_steps(
    store: Store, connection: AsyncConnection, changed: Sequence[rows.Row]
) -> None:
    if changed:
        insert = store.insert(steps)
        upsert = insert.on_conflict_do_update(
            index_elements=["run_id", "id"],
            set_={name: insert.excluded[name] for name in rows.STEP_CHANGES},
        )
        await connection.execute(upsert, [_named(rows.STEP_COLUMNS, row) for row in changed])


def _named(columns: Sequence[str], row: rows.Row) -> dict[str, Any]:
    return dict(zip(columns, row, strict=True))
