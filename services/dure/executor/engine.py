"""The executor's loop: commit what is decided, publish, acknowledge.

Other runs are decided while a commit is under way, and make up the next.
"""

import asyncio
import time
from collections.abc import Collection, Sequence
from typing import Final

from dure.bus import Bus
from dure.bus.acknowledging import Acknowledger
from dure.bus.lifecycle import background
from dure.events import facts as f
from dure.events.errors import DureError
from dure.events.views import Status
from dure.executor import dead_letters
from dure.executor.cache import Cache, Entry
from dure.executor.catalog import Catalog
from dure.executor.committing import Committer
from dure.executor.core.decision import Decision
from dure.executor.core.inputs import Granted, Received, Relayed, Steered, Submitted, Tick, World
from dure.executor.core.outlook import outlook
from dure.executor.deciding import Decider, Share
from dure.executor.inbox import Inbox, Item
from dure.executor.lookups import Lookups
from dure.executor.memory import Memory
from dure.executor.outages import outages_tolerated
from dure.executor.sending import Sender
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
    def __init__(self, bus: Bus, store: Store, memory: Memory) -> None:
        self._bus, self._store, self._memory = bus, store, memory
        self._loop, self._woken = asyncio.get_running_loop(), asyncio.Event()
        self.wake = self._woken.set
        self.acknowledger, self.sender = Acknowledger(bus), Sender(bus)
        self.inbox = Inbox(self.acknowledger, self._on_arrival)
        self.cache = Cache(self._on_due)
        self._catalog = catalog = Catalog(store, self._on_new_cards)
        self.world = World(bus.settings, catalog.agents)
        self.lanes: Collection[int] = ()
        writer = PostgresWriter if store.postgres else SqliteWriter
        self.writer = writer(store, keep_memory=memory.remote is None)
        self.keys: set[str] = set()
        """Those that may have a waiter and a free slot."""
        lookups = Lookups(store, catalog, memory)
        self._decider = Decider(store, self.world, catalog, lookups, self.wake, self.calm)
        self._committer = Committer(self.sender, store, self.writer, self._decider)
        self._ticks: list[tuple[int, Tick]] = []
        self._arrivals = False
        self._unreviewed: dict[str, set[str]] = {}
        """For runs that were busy, the agents whose cards changed meanwhile."""

    def _on_arrival(self) -> None:
        if not self._arrivals:
            self._arrivals = True
            self._loop.call_soon(self._decide_arrivals)
            self.wake()  # Now, so that an idle loop commits in the turn that decides.

    def _decide_arrivals(self) -> None:
        self._arrivals, entries = False, self.cache.entries
        taken = self.inbox.take().items()
        self._decider.take([Share(run_id, entries.get(run_id), items) for run_id, items in taken])

    def _on_new_cards(self, names: set[str]) -> None:
        for run_id in self.inbox.busy:
            self._unreviewed.setdefault(run_id, set()).update(names)
        for run_id in self.cache.entries.keys() - self.inbox.busy:
            self._review_waiting_work(run_id, names)

    def _review_waiting_work(self, run_id: str, agents: set[str]) -> None:
        entry = self.cache.entries.get(run_id)
        steps = (one for one in entry.run.steps.values() if one.agent in agents) if entry else ()
        if any(step.held or step.status is Status.REQUESTED for step in steps):
            self.inbox.add(Item(run_id, Tick(run_id, 0.0, resend=True)))

    def calm(self) -> None:
        """Heartbeats may have been missed, so nobody expires for one lease."""
        self.world.calm_at = time.time() + self.world.settings.lease_s

    def _on_due(self, run: Run) -> None:
        self._ticks.append((run.accepted.lane, Tick(run.id, time.time())))
        self.wake()

    async def run(self) -> None:
        async with background(
            self._decider.run(), self._catalog.follow(self._bus, self._decider.wake)
        ):
            while True:
                await self._woken.wait()
                self._woken.clear()
                if shares := self._decider.take_decided():
                    await self._process(shares)
                await self._tidy_up()

    async def _process(self, shares: list[Share]) -> None:
        started_at, fresh = time.monotonic(), time.time() - _STALL_S
        # A step's time limit runs from its claim, which must not date from before a stall.
        claims = (share for share in shares if share.change and share.decision.verdicts)
        if stale := [share for share in claims if share.decision.now < fresh]:
            await self._decide_again(stale)
        while True:
            async with outages_tolerated("commit", self.calm):
                await self._commit(shares)
                break
            # Any of it may have been committed, so what is in memory proves nothing.
            await self._decide_again(shares)
        self.inbox.release([share.run_id for share in shares])
        for share in shares if self._unreviewed else ():
            if agents := self._unreviewed.pop(share.run_id, None):
                self._review_waiting_work(share.run_id, agents)
        self.inbox.finish([item for share in shares for item in share.items])
        if time.monotonic() - started_at > _STALL_S:
            self.calm()

    async def _decide_again(self, shares: list[Share]) -> None:
        for share in shares:
            self.cache.drop(share.run_id)
            share.doubt()
        await self._decider.decide_patiently(shares)

    async def _commit(self, shares: list[Share]) -> None:
        won = await self._committer.commit(shares)
        await self._send([share for share in shares if share.run_id in won])
        for share in shares:
            if share.run_id not in won:
                self.cache.drop(share.run_id)
                await self._send(await self._committer.catch_up(share.run_id, share.items))

    async def _tidy_up(self) -> None:
        if letters := self.inbox.unreadable:
            self.wake()  # One between two commits, so that a flood of them holds up nothing.
            async with outages_tolerated("set a message aside"):
                await dead_letters.set_aside(self._store, self.sender, letters[0])
                self.inbox.finish([letters.pop(0)])
        if self._ticks:
            ticks, self._ticks = self._ticks, []
            await self.sender.signals(ticks)
        if self.keys:
            names, self.keys = self.keys, set()
            async with outages_tolerated("grant keys"):
                await self.pass_on(await self.writer.grant(names))

    async def pass_on(self, grants: Sequence[guards.Grant]) -> None:
        signals = [
            (one.lane, Granted(one.run, one.step or None, one.ticket, one.denied)) for one in grants
        ]
        for lane, granted in signals:
            if lane in self.lanes:
                self.inbox.add(Item(granted.run, granted))
        await self.sender.signals(pair for pair in signals if pair[0] not in self.lanes)

    async def _send(self, shares: list[Share]) -> None:
        for share in shares:
            self.sender.work(share.decision)
        await self.sender.flush()  # Workers start while the callers are told.
        for share in shares:
            if share.entry and share.change:
                self._committed(share, share.entry, share.change)
            for item in share.items:
                if type(item.input) is not Received:
                    self._respond(share.decision, item)
        await self.sender.flush()

    def _committed(self, share: Share, entry: Entry, change: Change) -> None:
        d, run = share.decision, entry.run
        self.sender.events(d, change)
        if share.tell:
            entry.shown = outlook(run)
            self.sender.update(view(run), None if run.timers else change.due_at)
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

    def _respond(self, d: Decision, item: Item) -> None:
        message, problem = item.input, d.problems.get(id(item.input))
        if isinstance(message, Submitted) and problem:
            self.sender.reject(message.principal, d.run_id, message.submission.id, problem)
        elif isinstance(message, Steered) and message.origin:
            self.inbox.add(Item(message.origin, Relayed(problem)))
        elif item.reply and not item.reply.done():
            if problem:
                item.reply.set_exception(DureError.from_problem(problem))
            else:
                item.reply.set_result(view(d.run))
