"""Fills a store with finished runs, faster than an executor could."""

from hashlib import sha256

from sqlalchemy import insert

from dure.store.tables import runs, steps

START = 1_700_000_000.0


def run_row(number, **changes):
    run_id = sha256(str(number).encode()).hexdigest()[:24]
    return {
        "id": run_id,
        "version": 1,
        "status": "completed",
        "ended_at": START + number + 0.5,
        "planned": True,
        "lane": 0,
        "principal": "alice",
        "user": "",
        "conversation_id": run_id,
        "request": f"request {number}",
        "created_at": START + number,
    } | changes


def step_row(run, name, agent, status="done", **changes):
    at = run["created_at"]
    row = {"run_id": run["id"], "id": name, "agent": agent, "status": status, "attempt": 1}
    return row | {"waits": None, "team": None, "since": at, "created_at": at} | changes


async def store_rows(store, run_rows, step_rows=()):
    async with store.write() as connection:
        await connection.execute(insert(runs), run_rows)
        if step_rows:
            await connection.execute(insert(steps), step_rows)
