"""Deletes what is past retention, in short transactions, so that it can run beside the services."""

from collections.abc import Sequence
from typing import Final

import msgspec
from sqlalchemy import Table, and_, delete, exists, false, func, select

from dure.settings import Settings
from dure.store.db import Store
from dure.store.files import delete_files, files
from dure.store.statements import LIVE, Condition, batches
from dure.store.tables import dead_letters, guards, journal, notes, run_files, runs, steps

RUNS_AT_ONCE: Final = 200
FILES_AT_ONCE: Final = 20
SETTLED: Final = and_(
    runs.c.ended_at.is_not(None),
    runs.c.due_at.is_(None),
    ~exists().where(guards.c.run_id == runs.c.id).correlate(runs),
)
"""The run has ended, and its executor has nothing left to do for it."""


class Pruned(msgspec.Struct, frozen=True):
    runs: int = 0
    files: int = 0
    parameters: int = 0
    dead_letters: int = 0


async def prune(store: Store, settings: Settings, now: float, *, dry_run: bool = False) -> Pruned:
    nothing: Condition = false()
    old_runs = old_files = old_parameters = old_letters = nothing
    if settings.keep_runs_s:
        before = now - settings.keep_runs_s
        old_runs = _ended_before(before)
        old_parameters = and_(notes.c.at < before, _conversation_is_over(old_runs))
        old_letters = dead_letters.c.at < before
    if keep_s := settings.keep_files_s or settings.keep_runs_s:
        consumed = and_(run_files.c.attached, _ended_before(now - keep_s))
        old_files = and_(files.c.created_at < now - keep_s, _file_is_unused(old_runs | consumed))
    if dry_run:
        return Pruned(
            await count_rows(store, runs, old_runs),
            await count_rows(store, files, old_files),
            await count_rows(store, notes, old_parameters),
            await count_rows(store, dead_letters, old_letters),
        )
    return Pruned(
        await delete_runs(store, old_runs),
        await delete_files_where(store, old_files),
        await delete_rows(store, notes, old_parameters),
        await delete_rows(store, dead_letters, old_letters),
    )


def _ended_before(moment: float) -> Condition:
    return and_(SETTLED, runs.c.updated_at.is_not(None), runs.c.updated_at < moment)


def _conversation_is_over(old_runs: Condition) -> Condition:
    kept = exists().where(
        runs.c.conversation_id == notes.c.conversation_id,
        runs.c.principal == notes.c.principal,
        runs.c.user == notes.c.user,
        ~old_runs,
    )
    return and_(notes.c.conversation_id != "", ~kept)


def _file_is_unused(lapsed: Condition) -> Condition:
    """`lapsed` picks the references from runs that no longer keep a file."""
    named = exists().where(
        run_files.c.file_id == files.c.id, runs.c.id == run_files.c.run_id, ~lapsed
    )
    # A step that is still working may have uploaded a file that no receipt names yet.
    awaited = exists().where(
        LIVE,
        runs.c.principal == files.c.principal,
        runs.c.user == func.coalesce(files.c.user, ""),
        runs.c.created_at <= files.c.created_at,
    )
    return and_(~named, ~awaited)


async def count_rows(store: Store, table: Table, which: Condition) -> int:
    async with store.read() as connection:
        return await connection.scalar(select(func.count()).select_from(table).where(which)) or 0


async def delete_rows(store: Store, table: Table, which: Condition) -> int:
    async with store.write() as connection:
        return (await connection.execute(delete(table).where(which))).rowcount


async def delete_runs(store: Store, which: Condition) -> int:
    """`which` is checked again by the deletion, so a run that was just retried is spared."""
    deleted = 0
    while ids := await _some(store, runs, and_(SETTLED, which), RUNS_AT_ONCE):
        async with store.write() as connection:
            taken = delete(runs).where(runs.c.id.in_(ids), SETTLED, which).returning(runs.c.id)
            gone = (await connection.scalars(taken)).all()
            for table in (journal, steps, run_files):
                await connection.execute(delete(table).where(table.c.run_id.in_(gone)))
        deleted += len(gone)
    return deleted


async def delete_files_where(store: Store, which: Condition) -> int:
    deleted, ids = 0, await _some(store, files, which, None)
    for some in batches(ids, FILES_AT_ONCE):
        still = select(files.c.id).where(files.c.id.in_(some), which)
        async with store.write() as connection:
            gone = (await connection.scalars(still.with_for_update(of=files))).all()
            await delete_files(connection, gone)
        deleted += len(gone)
    return deleted


async def _some(store: Store, table: Table, which: Condition, most: int | None) -> Sequence[str]:
    async with store.read() as connection:
        return (await connection.scalars(select(table.c.id).where(which).limit(most))).all()
