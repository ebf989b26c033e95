"""Decides runs as their messages come. One that must read something first holds up no other."""

import asyncio
import logging
import time
from collections.abc import Callable

from sqlalchemy import select

from dure.events.facts import RunBegan
from dure.events.subjects import SAFE_TOKEN
from dure.executor.cache import Entry
from dure.executor.catalog import Catalog
from dure.executor.core.decide import decide
from dure.executor.core.decision import Decision
from dure.executor.core.inputs import Lookup, Submitted, World
from dure.executor.core.outlook import due_at, outlook
from dure.executor.inbox import Item
from dure.executor.lookups import Lookups
from dure.executor.outages import is_outage, outages_tolerated
from dure.runs.apply import replay
from dure.store.commits import Change
from dure.store.db import Store
from dure.store.runs import facts_of, read_journals
from dure.store.statements import batches
from dure.store.tables import runs

log = logging.getLogger(__name__)


class Share:
    """One run's messages in a batch, and what comes of them."""

    __slots__ = ("change", "decision", "entry", "guessed", "items", "lacking", "run_id", "tell")
    decision: Decision

    def __init__(self, run_id: str, entry: Entry | None, items: list[Item]) -> None:
        self.run_id, self.entry, self.items = run_id, entry, items
        self.lacking: list[Lookup] = []
        """What its decision, which has begun, waits for."""
        self.change: Change | None = None
        """Without one, the run catches up on its own."""
        self.tell = self.guessed = False

    @property
    def unseen(self) -> bool:
        """A submission is taken to be new. If it is not, it loses the race and catches up."""
        first = self.items[0]
        return not (self.entry or self.lacking) and (
            first.again or type(first.input) is not Submitted
        )

    def doubt(self) -> None:
        """Forgets what was decided, so that the run is loaded and decided again."""
        self.entry, self.change, self.lacking, self.guessed = None, None, [], False
        for item in self.items:
            item.again = True


class Decider:
    def __init__(
        self,
        store: Store,
        world: World,
        catalog: Catalog,
        lookups: Lookups,
        on_decided: Callable[[], None],
        on_outage: Callable[[], None],
    ) -> None:
        self._store, self._world, self._catalog, self._lookups = store, world, catalog, lookups
        self._on_decided, self._on_outage = on_decided, on_outage
        self._decided: list[Share] = []
        self._reading: list[Share] = []
        self._woken = asyncio.Event()
        self.wake = self._woken.set

    def take(self, shares: list[Share]) -> None:
        """A conversation's messages all queue with those that read, so that none overtakes."""
        now, behind = time.time(), self._catalog.behind
        for share in shares:
            if behind or share.unseen or share.items[0].said_at or not self._try(share, now):
                self._reading.append(share)
                self.wake()
            else:
                self._decided.append(share)
        self._on_decided()

    def take_decided(self) -> list[Share]:
        decided, self._decided = self._decided, []
        return decided

    def _try(self, share: Share, now: float) -> bool:
        """Whether there was nothing to read."""
        try:
            self._advance(share, now)
            if not share.entry and share.lacking and self._lookups.likely_blank(share.lacking[0]):
                share.decision.known[share.lacking[0]], share.guessed = RunBegan(), True
                self._advance(share, now)
        except Exception:
            share.doubt()  # Catching up finds the message that is at fault.
        return not share.lacking

    async def run(self) -> None:
        while True:
            await self._woken.wait()
            self._woken.clear()
            shares, self._reading = self._reading, []
            await self.decide_patiently(shares)
            self._decided += shares
            self._on_decided()

    async def decide_patiently(self, shares: list[Share]) -> None:
        """Waits out a database that is away."""
        while True:
            async with outages_tolerated("read", self._on_outage):
                try:
                    await self._catalog.catch_up()
                    await self.load([share for share in shares if share.unseen])
                    await self.decide(shares)
                except Exception as error:
                    for share in shares:
                        share.doubt()
                    if is_outage(error):
                        raise
                    log.warning("Deciding %d runs one by one, after %r", len(shares), error)
                return

    async def load(self, shares: list[Share]) -> None:
        # A message may name anything, even text that the database would refuse.
        named = {share.run_id: share for share in shares if SAFE_TOKEN.fullmatch(share.run_id)}
        for some in batches(list(named)):
            async with self._store.read() as connection:
                stored = select(runs.c.id, runs.c.due_at).where(runs.c.id.in_(some))
                due = await connection.execute(stored)
                journals = await read_journals(connection, some)
            for run_id, at in due:
                named[run_id].entry = Entry(replay(facts_of(journals[run_id])), at, reloaded=True)

    async def decide(self, shares: list[Share]) -> None:
        now = time.time()
        for share in shares:
            if not share.lacking:
                self._advance(share, now)
        while shares := [share for share in shares if share.lacking]:
            found = await self._lookups.fetch({one for share in shares for one in share.lacking})
            for share in shares:
                share.decision.known.update((one, found[one]) for one in share.lacking)
                self._advance(share, now)

    def _advance(self, share: Share, now: float) -> None:
        """Begins the decision, or goes on with it, as far as what is known allows."""
        if share.lacking:
            d = share.decision
        else:
            run = share.entry.run if share.entry else None
            now = now if run else share.items[0].said_at or now
            inputs = [item.input for item in share.items]
            d = share.decision = Decision(share.run_id, run, inputs, self._world, now)
            d.resend = d.announce = any(item.again for item in share.items)
        share.lacking = decide(d)
        if d.exists and not share.lacking:
            entry = share.entry = share.entry or Entry(d.run, None, reloaded=False)
            share.tell = d.announce or outlook(d.run) != entry.shown
            due = due_at(d.run, entry.due_at, d.now, told=share.tell)
            share.change = Change(d.run, d.facts, due, guessed=share.guessed)
