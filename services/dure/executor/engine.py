"""The executor's loop: take what is waiting, decide, commit, publish, acknowledge."""

import logging
import time
from collections.abc import Collection, Sequence
from typing import Final

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncConnection

from dure.bus import Bus
from dure.events import facts as f
from dure.events.base import encode
from dure.events.errors import DureError, Problem
from dure.events.subjects import SAFE_TOKEN
from dure.events.views import Status
from dure.executor import dead_letters
from dure.executor.cache import Cache, Entry
from dure.executor.catalog import Catalog
from dure.executor.core.decide import decide
from dure.executor.core.decision import Decision
from dure.executor.core.inputs import Granted, Received, Relayed, Steered, Submitted, Tick, World
from dure.executor.core.outlook import due_at, outlook
from dure.executor.inbox import Batch, Inbox, Item, Unreadable
from dure.executor.lookups import Lookups
from dure.executor.memory import Memory
from dure.executor.outages import is_outage, outages_tolerated
from dure.executor.sending import Sender, reject
from dure.runs.apply import replay
from dure.runs.state import Run
from dure.runs.view import view
from dure.store import commits, guards, tables
from dure.store.commits import Change
from dure.store.db import Store
from dure.store.runs import facts_of, read_journals
from dure.store.writer import Writer
from dure.telemetry import runs as telemetry

log = logging.getLogger(__name__)

_STALL_S: Final = 2.0
_FAULT: Final = Problem("not_applied", "The executor could not apply this. Its log says why.", 500)


class Turn:
    """One run's messages in a batch, and what comes of them."""

    __slots__ = ("change", "decision", "entry", "items", "run_id", "tell")
    decision: Decision

    def __init__(self, run_id: str, entry: Entry | None, items: list[Item]) -> None:
        self.run_id, self.entry, self.items = run_id, entry, items
        self.change: Change | None = None
        self.tell = False


class Engine:
    def __init__(self, bus: Bus, store: Store, catalog: Catalog, memory: Memory) -> None:
        self.inbox, self.sender = Inbox(), Sender(bus)
        self.cache = Cache(self._on_due)
        self.world = World(bus.settings, catalog.agents)
        self.lanes: Collection[int] = ()
        self.writer = Writer(store, keep_memory=memory.remote is None)
        self.keys: set[str] = set()
        """Those that may have a waiter and a free slot."""
        self._bus, self._store, self._memory = bus, store, memory
        self._lookups = Lookups(store, catalog, memory, self.writer)
        self._ticks: list[tuple[int, Tick]] = []
        self._changed_agents: set[str] = set()
        catalog.on_change = self._on_agents_changed

    def _on_agents_changed(self, names: set[str]) -> None:
        self._changed_agents |= names
        self.inbox.waiting.set()

    def _review_waiting_work(self, batch: Batch) -> None:
        """Between batches, so that no step that was held on the old cards is missed."""
        names, self._changed_agents = self._changed_agents, set()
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
        if self._changed_agents:
            self._review_waiting_work(batch)
        while True:
            async with outages_tolerated("commit", self.calm):
                await self._process(batch)
                break
            # Any of it may have been committed, so what is in memory proves nothing.
            for item in batch.items:
                self.cache.drop(item.run_id)
                item.again = True
        # A crash before this redelivers the batch, which re-sends what is outstanding.
        for reply in batch.acks:
            await self._bus.send(reply, b"")
        if time.monotonic() - started_at > _STALL_S:
            self.calm()
        if self._ticks:
            ticks, self._ticks = self._ticks, []
            await self.sender.signals(ticks)
        if self.keys:
            names, self.keys = self.keys, set()
            async with outages_tolerated("grant keys"):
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
        turns = self._turns(batch.items)
        try:
            await self._load_unseen(turns)
            await self._decide(turns)
            won = await self.writer.commit([turn.change for turn in turns if turn.change])
        except Exception as error:
            if is_outage(error):
                raise
            # Some of it may have been committed.
            won = set()
            for item in batch.items:
                item.again = True
        await self._send([turn for turn in turns if turn.run_id in won])
        for turn in turns:
            if turn.run_id not in won:
                self.cache.drop(turn.run_id)
                await self._catch_up(turn.run_id, turn.items)
        for letter in batch.unreadable:
            await dead_letters.set_aside(self._store, self._bus, letter)

    def _turns(self, items: list[Item]) -> list[Turn]:
        turns: dict[str, Turn] = {}
        for item in items:
            if turn := turns.get(item.run_id):
                turn.items.append(item)
            else:
                turns[item.run_id] = Turn(item.run_id, self.cache.entries.get(item.run_id), [item])
        return list(turns.values())

    async def _load_unseen(self, turns: list[Turn]) -> None:
        """A submission is taken to be new. If it is not, it loses the race and catches up."""
        unseen = {
            turn.run_id: turn
            for turn in turns
            if not turn.entry
            and (turn.items[0].again or type(turn.items[0].input) is not Submitted)
        }
        if unseen:
            async with self._store.read() as connection:
                for entry in await self._load(connection, list(unseen)):
                    unseen[entry.run.id].entry = entry

    async def _load(self, connection: AsyncConnection, run_ids: list[str]) -> list[Entry]:
        runs = tables.runs
        run_ids = [name for name in run_ids if SAFE_TOKEN.fullmatch(name)]
        due = await connection.execute(
            select(runs.c.id, runs.c.due_at).where(runs.c.id.in_(run_ids))
        )
        journals = await read_journals(connection, run_ids)
        return [Entry(replay(facts_of(journals[run])), at, reloaded=True) for run, at in due]

    async def _decide(self, turns: list[Turn]) -> None:
        now = time.time()
        for turn in turns:
            run, inputs = (
                turn.entry.run if turn.entry else None,
                [item.input for item in turn.items],
            )
            d = turn.decision = Decision(turn.run_id, run, inputs, self.world, now)
            d.resend = d.announce = any(item.again for item in turn.items)
        undecided = [turn.decision for turn in turns]
        while lacking := [(d, lookups) for d in undecided if (lookups := decide(d))]:
            found = await self._lookups.fetch({one for _, lookups in lacking for one in lookups})
            for d, lookups in lacking:
                d.known.update((one, found[one]) for one in lookups)
            undecided = [d for d, _ in lacking]
        for turn in turns:
            if turn.decision.exists:
                self._prepare(turn, turn.decision)

    def _prepare(self, turn: Turn, d: Decision) -> None:
        run = d.run
        entry = turn.entry = turn.entry or Entry(run, None, reloaded=False)
        turn.tell = d.announce or outlook(run) != entry.shown
        turn.change = Change(run, d.facts, due_at(run, entry.due_at, d.now, told=turn.tell))

    async def _catch_up(self, run_id: str, items: list[Item]) -> None:
        """Decides again for one run that lost a race, or whose batch held a bad message."""
        turn = Turn(run_id, None, items)
        try:
            while not await self._decide_under_lock(turn):
                turn = Turn(run_id, None, items)
        except Exception as error:
            if is_outage(error):
                raise
            if len(items) == 1:
                log.exception("A message cannot be applied", extra={"run": run_id})
                await self._give_up(items[0])
            for item in items if len(items) > 1 else ():
                await self._catch_up(run_id, [item])
        else:
            await self._send([turn])

    async def _decide_under_lock(self, turn: Turn) -> bool:
        """SQLite needs no lock, as it has one executor, and lookups may need its one writer."""
        async with (
            self._store.write() if self._store.postgres else self._store.read() as connection
        ):
            await commits.lock(
                connection, [turn.run_id] if SAFE_TOKEN.fullmatch(turn.run_id) else []
            )
            turn.entry = next(iter(await self._load(connection, [turn.run_id])), None)
            await self._decide([turn])
            if turn.change and self._store.postgres:
                won = await self.writer.write(connection, [turn.change])
            else:
                won = await self.writer.commit([turn.change] if turn.change else [])
        return bool(won) or not turn.change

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

    async def _send(self, turns: list[Turn]) -> None:
        for turn in turns:
            await self.sender.work(turn.decision)
        for turn in turns:
            if turn.entry and turn.change:
                await self._committed(turn, turn.entry, turn.change)
            for item in turn.items:
                if type(item.input) is not Received:
                    await self._respond(turn.decision, item)

    async def _committed(self, turn: Turn, entry: Entry, change: Change) -> None:
        d, run = turn.decision, entry.run
        await self.sender.events(d, change)
        if turn.tell:
            entry.shown = outlook(run)
            await self.sender.update(view(run), None if run.timers else change.due_at)
        if d.facts:
            telemetry.record(run, d.facts, entry.reloaded)
            entry.reloaded = False
        entry.due_at, entry.version = change.due_at, run.seq
        for relay in d.relays:
            self.inbox.add(Item(relay.command.run, relay))
        if not change.plain:
            await self._after_side_facts(run, d.facts)
        if run.accepted.lane in self.lanes:
            self.cache.keep(entry, d.now, ticked=d.ticked)
        else:
            self.cache.drop(run.id)
            if d.facts and run.timers:
                self._on_due(run)

    async def _after_side_facts(self, run: Run, facts: list[f.Fact]) -> None:
        for fact in facts:
            if type(fact) is f.KeysWanted:
                self.keys.update(key.name for key in fact.keys)
            elif type(fact) is f.KeysReleased:
                self.keys.update(fact.names)
        if self._memory.remote:
            await self._memory.pass_on(run, facts)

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
