"""Sends the spans that died with an executor, so that workers' spans have their root.

Each exporting executor keeps a row that says up to when its spans have left. If the row stops
changing, another executor derives the later spans from the journal again, with the same ids.
"""

import asyncio
import logging
import time
from contextlib import suppress
from secrets import token_hex
from typing import Final

from sqlalchemy import Column, Double, Table, Text, delete, or_, select

from dure.runs.apply import replay
from dure.store.db import Store, metadata
from dure.store.runs import read_journal
from dure.store.statements import upsert
from dure.store.tables import runs
from dure.telemetry import sink
from dure.telemetry.runs import resend

BEAT_S: Final = 2.0
DEAD_AFTER_S: Final = 3 * BEAT_S
COMMIT_S: Final = 1.0
"""How much older than its span a fact may be."""

log = logging.getLogger(__name__)

exporters = Table(
    "exporters",
    metadata,
    Column("id", Text, primary_key=True),
    Column("seen_at", Double, nullable=False),
    Column("sent_until", Double, nullable=False),
)


async def keep_traces_whole(store: Store) -> None:
    if (exporter := sink.active) is None:
        return
    own = token_hex(8)
    try:
        while True:
            try:
                await _beat(store, own, exporter.sent_until)
            except Exception as error:
                log.debug("Could not note which spans have left: %r", error)
            await asyncio.sleep(BEAT_S)
    finally:
        with suppress(Exception):
            async with asyncio.timeout(BEAT_S), store.write() as connection:
                await connection.execute(delete(exporters).where(exporters.c.id == own))


async def _beat(store: Store, own: str, sent_until: float) -> None:
    now = time.time()
    row = {"id": own, "seen_at": now, "sent_until": sent_until}
    silent = delete(exporters).where(exporters.c.seen_at < now - DEAD_AFTER_S).returning(exporters)
    async with store.write() as connection:
        await upsert(store, connection, exporters, [row])
        dead = (await connection.execute(silent)).all()
    for each in dead:
        await _retrace(store, each.sent_until - COMMIT_S, each.seen_at + BEAT_S + COMMIT_S)


async def _retrace(store: Store, start: float, end: float) -> None:
    then = or_(runs.c.created_at.between(start, end), runs.c.updated_at.between(start, end))
    async with store.read() as connection:
        run_ids = await connection.scalars(select(runs.c.id).where(then))
    for run_id in run_ids:
        if facts := await read_journal(store, run_id):
            resend(replay(facts), [fact for fact in facts if start <= fact.at <= end])
