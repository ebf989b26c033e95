"""Decides a batch and commits it. A run that loses a race catches up on its own."""

import logging
import time
from typing import Final

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncConnection

from dure.bus import Bus
from dure.events.base import encode
from dure.events.errors import DureError, Problem
from dure.events.subjects import SAFE_TOKEN
from dure.executor import dead_letters
from dure.executor.cache import Entry
from dure.executor.core.decide import decide
from dure.executor.core.decision import Decision
from dure.executor.core.inputs import Received, Submitted, World
from dure.executor.core.outlook import due_at, outlook
from dure.executor.inbox import Item, Unreadable
from dure.executor.lookups import Lookups
from dure.executor.outages import is_outage
from dure.runs.apply import replay
from dure.store import tables
from dure.store.commits import Change
from dure.store.db import Store
from dure.store.runs import facts_of, read_journals
from dure.store.writer import Writer

log = logging.getLogger(__name__)

_FAULT: Final = Problem("not_applied", "The executor could not apply this. Its log says why.", 500)


class Share:
    """One run's messages in a batch, and what comes of them."""

    __slots__ = ("change", "decision", "entry", "items", "run_id", "tell")
    decision: Decision

    def __init__(self, run_id: str, entry: Entry | None, items: list[Item]) -> None:
        self.run_id, self.entry, self.items = run_id, entry, items
        self.change: Change | None = None
        self.tell = False


class Committer:
    def __init__(
        self, bus: Bus, store: Store, world: World, writer: Writer, lookups: Lookups
    ) -> None:
        self._bus, self._store, self._world = bus, store, world
        self._writer, self._lookups = writer, lookups

    async def commit(self, shares: list[Share]) -> set[str]:
        """Returns the runs that were committed. Pass the others to `catch_up`."""
        try:
            await self._load_unseen(shares)
            await self._decide(shares)
            return await self._writer.commit([share.change for share in shares if share.change])
        except Exception as error:
            if is_outage(error):
                raise
        for item in (item for share in shares for item in share.items):
            item.again = True  # Some of the batch may have been committed.
        return set()

    async def catch_up(self, run_id: str, items: list[Item]) -> list[Share]:
        """Decides again for one run. A message that cannot be applied is set aside."""
        try:
            while not await self._commit_under_lock(share := Share(run_id, None, items)):
                continue  # Another executor has just created the run.
            return [share]
        except Exception as error:
            if is_outage(error):
                raise
            if len(items) == 1:
                log.exception("A message cannot be applied", extra={"run": run_id})
                await self._give_up(items[0])
                return []
        return [share for item in items for share in await self.catch_up(run_id, [item])]

    async def _commit_under_lock(self, share: Share) -> bool:
        async with self._writer.locking(share.run_id):
            async with self._store.read() as connection:
                share.entry = next(iter(await _load(connection, [share.run_id])), None)
            await self._decide([share])
            return not share.change or bool(await self._writer.commit([share.change]))

    async def _load_unseen(self, shares: list[Share]) -> None:
        """A submission is taken to be new. If it is not, it loses the race and catches up."""
        unseen = {
            share.run_id: share
            for share in shares
            if not share.entry
            and (share.items[0].again or type(share.items[0].input) is not Submitted)
        }
        if unseen:
            async with self._store.read() as connection:
                for entry in await _load(connection, list(unseen)):
                    unseen[entry.run.id].entry = entry

    async def _decide(self, shares: list[Share]) -> None:
        now = time.time()
        for share in shares:
            run = share.entry.run if share.entry else None
            inputs = [item.input for item in share.items]
            d = share.decision = Decision(share.run_id, run, inputs, self._world, now)
            d.resend = d.announce = any(item.again for item in share.items)
        undecided = [share.decision for share in shares]
        while lacking := [(d, lookups) for d in undecided if (lookups := decide(d))]:
            found = await self._lookups.fetch({one for _, lookups in lacking for one in lookups})
            for d, lookups in lacking:
                d.known.update((one, found[one]) for one in lookups)
            undecided = [d for d, _ in lacking]
        for share in shares:
            if (d := share.decision).exists:
                entry = share.entry = share.entry or Entry(d.run, None, reloaded=False)
                share.tell = d.announce or outlook(d.run) != entry.shown
                share.change = Change(
                    d.run, d.facts, due_at(d.run, entry.due_at, now, told=share.tell)
                )

    async def _give_up(self, item: Item) -> None:
        message = item.input
        if item.reply and not item.reply.done():
            item.reply.set_exception(DureError.from_problem(_FAULT))
        elif item.source and isinstance(message, Received):
            sender = {"token": message.receipt.token, "worker": message.receipt.worker}
            letter = Unreadable(item.source.subject, encode([message.receipt]), _FAULT, sender)
            await dead_letters.set_aside(self._store, self._bus, letter)
        elif item.source and isinstance(message, Submitted):
            letter = Unreadable(
                item.source.subject, item.source.data, _FAULT, {"id": message.submission.id}
            )
            await dead_letters.set_aside(self._store, self._bus, letter)


async def _load(connection: AsyncConnection, run_ids: list[str]) -> list[Entry]:
    # A message may name anything, even text that the database would refuse.
    runs, run_ids = tables.runs, [name for name in run_ids if SAFE_TOKEN.fullmatch(name)]
    due = await connection.execute(select(runs.c.id, runs.c.due_at).where(runs.c.id.in_(run_ids)))
    journals = await read_journals(connection, run_ids)
    return [Entry(replay(facts_of(journals[run])), at, reloaded=True) for run, at in due]
