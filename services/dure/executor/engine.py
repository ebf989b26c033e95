"""The executor's loop: take what is waiting, decide, commit, publish, acknowledge."""

import time
from collections.abc import Collection, Sequence
from typing import Final

from dure.bus import Bus
from dure.bus.acknowledging import Acknowledger
from dure.events import facts as f
from dure.events.errors import DureError
from dure.events.views import Status
from dure.executor import dead_letters
from dure.executor.cache import Cache, Entry
from dure.executor.catalog import Catalog
from dure.executor.committing import Committer, Share
from dure.executor.core.decision import Decision
from dure.executor.core.inputs import Granted, Received, Relayed, Steered, Submitted, Tick, World
from dure.executor.core.outlook import outlook
from dure.executor.inbox import Batch, Inbox, Item
from dure.executor.lookups import Lookups
from dure.executor.memory import Memory
from dure.executor.outages import outages_tolerated
from dure.executor.sending import Sender, reject
from dure.runs.state import Holding, Run
from dure.runs.view import view
from dure.store import guards
from dure.store.commits import Change
from dure.store.db import Store
from dure.store.postgres_writer import PostgresWriter
from dure.store.sqlite_writer import SqliteWriter
from dure.telemetry import runs as telemetry

_STALL_S: Final = 2.0


class Engine:
    def __init__(self, bus: Bus, store: Store, catalog: Catalog, memory: Memory) -> None:
        self.inbox, self.sender = Inbox(), Sender(bus)
        self.acknowledger = Acknowledger(bus)
        self.cache = Cache(self._on_due)
        self.world = World(bus.settings, catalog.agents)
        self.lanes: Collection[int] = ()
        writer = PostgresWriter if store.postgres else SqliteWriter
        self.writer = writer(store, keep_memory=memory.remote is None)
        self.keys: set[str] = set()
        """Those that may have a waiter and a free slot."""
        self._bus, self._store, self._catalog, self._memory = bus, store, catalog, memory
        lookups = Lookups(store, catalog, memory, self.writer)
        self._committer = Committer(bus, store, self.world, self.writer, lookups)
        self._ticks: list[tuple[int, Tick]] = []

    def _review_waiting_work(self, batch: Batch) -> None:
        """Between batches, so that no step that was held on the old cards is missed."""
        names, self._catalog.changed = self._catalog.changed, set()
        for run_id, entry in self.cache.entries.items():
            steps = (step for step in entry.run.steps.values() if step.agent in names)
            if any(step.held or step.status is Status.REQUESTED for step in steps):
                batch.items.append(Item(run_id, Tick(run_id, 0.0, resend=True)))

    def calm(self) -> None:
        """Heartbeats may have been missed, so nobody expires for one lease."""
        self.world.calm_at = time.time() + self.world.settings.lease_s

    def _on_due(self, run: Run) -> None:
        self._ticks.append((run.accepted.lane, Tick(run.id, time.time())))
        self.inbox.waiting.set()

    async def process(self, batch: Batch) -> None:
        started_at = time.monotonic()
        while True:
            async with outages_tolerated("commit", self.calm):
                await self._process(batch)
                break
            # Any of it may have been committed, so what is in memory proves nothing.
            for item in batch.items:
                self.cache.drop(item.run_id)
                item.again = True
        # A crash before this redelivers the batch, which re-sends what is outstanding.
        self.acknowledger.add(batch.acks)
        if time.monotonic() - started_at > _STALL_S:
            self.calm()
        if self._catalog.changed:
            self.inbox.waiting.set()
        if self._ticks:
            ticks, self._ticks = self._ticks, []
            await self.sender.signals(ticks)
        if self.keys:
            names, self.keys = self.keys, set()
            async with outages_tolerated("grant keys"):
                if await self.writer.any_waits(names):
                    await self.pass_on(await guards.grant(self._store, names))

    async def pass_on(self, grants: Sequence[guards.Grant]) -> None:
        signals = [
            (one.lane, Granted(one.run, one.step or None, one.ticket, one.denied)) for one in grants
        ]
        for lane, granted in signals:
            if lane in self.lanes:
                self.inbox.add(Item(granted.run, granted))
        await self.sender.signals(pair for pair in signals if pair[0] not in self.lanes)

    async def _process(self, batch: Batch) -> None:
        await self._catalog.catch_up()
        if self._catalog.changed:
            self._review_waiting_work(batch)
        shares: dict[str, Share] = {}
        for item in batch.items:
            if share := shares.get(item.run_id):
                share.items.append(item)
            else:
                shares[item.run_id] = Share(
                    item.run_id, self.cache.entries.get(item.run_id), [item]
                )
        won = await self._committer.commit(list(shares.values()))
        await self._send([share for share in shares.values() if share.run_id in won])
        for run_id in shares.keys() - won:
            self.cache.drop(run_id)
            await self._send(await self._committer.catch_up(run_id, shares[run_id].items))
        for letter in batch.unreadable:
            await dead_letters.set_aside(self._store, self._bus, letter)

    async def _send(self, shares: list[Share]) -> None:
        for share in shares:
            await self.sender.work(share.decision)
        await self._bus.let_out()  # Workers start while the callers are told.
        for share in shares:
            if share.entry and share.change:
                await self._committed(share, share.entry, share.change)
            for item in share.items:
                if type(item.input) is not Received:
                    await self._respond(share.decision, item)
        await self._bus.let_out()

    async def _committed(self, share: Share, entry: Entry, change: Change) -> None:
        d, run = share.decision, entry.run
        await self.sender.events(d, change)
        if share.tell:
            entry.shown = outlook(run)
            await self.sender.update(view(run), None if run.timers else change.due_at)
        if d.facts:
            telemetry.record(run, d.facts, entry.reloaded)
            entry.reloaded = False
        entry.due_at, entry.version = change.due_at, run.seq
        for relay in d.relays:
            self.inbox.add(Item(relay.command.run, relay))
        if not change.plain:
            self._after_side_facts(run, d.facts)
        if run.accepted.lane in self.lanes:
            self.cache.keep(entry, d.now, ticked=d.ticked)
        else:
            self.cache.drop(run.id)
            if d.facts and run.timers:
                self._on_due(run)

    def _after_side_facts(self, run: Run, facts: list[f.Fact]) -> None:
        for fact in facts:
            if type(fact) is f.KeysWanted and run.holdings.get(fact.step, Holding()).wanted:
                self.keys.update(key.name for key in fact.keys)
            elif type(fact) is f.KeysReleased:
                self.keys.update(fact.names)
        if self._memory.remote:
            self._memory.pass_on(run, facts)

    async def _respond(self, d: Decision, item: Item) -> None:
        message, problem = item.input, d.problems.get(id(item.input))
        if isinstance(message, Submitted) and problem:
            await reject(self._bus, message.principal, d.run_id, message.submission.id, problem)
        elif isinstance(message, Steered) and message.origin:
            self.inbox.add(Item(message.origin, Relayed(problem)))
        elif item.reply and not item.reply.done():
            if problem:
                item.reply.set_exception(DureError.from_problem(problem))
            else:
                item.reply.set_result(view(d.run))
