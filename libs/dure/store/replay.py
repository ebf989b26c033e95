"""Rebuilds every table that derives from the journal."""

import time
from typing import Final

from sqlalchemy import delete, select
from sqlalchemy.ext.asyncio import AsyncConnection

from dure.events import facts as f
from dure.runs.apply import apply, begin
from dure.runs.state import Run
from dure.store import guards, rows, tables
from dure.store.db import Store
from dure.store.restoring import Restorer
from dure.store.runs import facts_of, lock_runs, read_journals

_RUNS_AT_ONCE: Final = 200
_PATIENT: Final = "SET LOCAL idle_in_transaction_session_timeout = '5min'"


async def rebuild(store: Store) -> int:
    """Returns how many runs there are. Each is rebuilt under its lock, so executors may run."""
    journal, last, total = tables.journal, "", 0
    restorer = Restorer()
    while True:
        page = select(journal.c.run_id).where(journal.c.run_id > last).distinct()
        async with store.write() as connection:
            if store.postgres:  # Applying a large run takes longer than a transaction may idle.
                await connection.exec_driver_sql(_PATIENT)
            ids = list(
                await connection.scalars(page.order_by(journal.c.run_id).limit(_RUNS_AT_ONCE))
            )
            if not ids:
                break
            stored = await lock_runs(connection, ids)
            for run_id, journal_rows in (await read_journals(connection, ids)).items():
                due_at = stored.get(run_id, time.time())
                facts = facts_of(journal_rows)
                restorer.see(await _rebuild_run(store, connection, facts, due_at), facts)
        last, total = ids[-1], total + len(ids)
    await restorer.write(store)
    return total


async def _rebuild_run(
    store: Store, connection: AsyncConnection, facts: list[f.Fact], due_at: float | None
) -> Run:
    assert isinstance(facts[0], f.RunAccepted)
    run = begin(facts[0])
    for fact in facts[1:]:
        apply(run, fact)
    row = dict(
        zip(rows.RUN_COLUMNS, rows.run_row(run, due_at if run.ended else time.time()), strict=True)
    )
    await connection.execute(
        store.insert(tables.runs).values(row).on_conflict_do_update(index_elements=["id"], set_=row)
    )
    for table in (tables.steps, tables.run_files):
        await connection.execute(delete(table).where(table.c.run_id == run.id))
    if steps := [rows.step_row(run, run.steps[name]) for name in run.touched]:
        named = [dict(zip(rows.STEP_COLUMNS, step, strict=True)) for step in steps]
        await connection.execute(tables.steps.insert(), named)
    if files := list(rows.file_rows(run, facts)):
        await connection.execute(store.insert(tables.run_files).on_conflict_do_nothing(), files)
    await _rebuild_guards(connection, run)
    return run


async def _rebuild_guards(connection: AsyncConnection, run: Run) -> None:
    """A row that is there already is kept, as it may hold a grant that is on its way."""
    table = tables.guards
    stored = await connection.execute(
        select(table.c.step, table.c.name).where(table.c.run_id == run.id)
    )
    spare = {(row.step, row.name) for row in stored}
    for holder, holding in run.holdings.items():
        for key in (*holding.held, *holding.wanted):
            if (holder or "", key.name) in spare:
                spare.remove((holder or "", key.name))
                continue
            row = guards.row(run, holder, holding, key)
            if key in holding.held:
                taken = set(
                    await connection.scalars(select(table.c.slot).where(table.c.name == key.name))
                )
                row |= {"slot": min(set(range(len(taken) + 1)) - taken), "told": True}
            await connection.execute(table.insert(), row)
    for step, name in spare:
        await connection.execute(
            delete(table).where(
                table.c.run_id == run.id, table.c.step == step, table.c.name == name
            )
        )
