"""Wires the executor."""

import asyncio
import fcntl
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path

from dure.bus import Bus, Lifecycle, open_bus
from dure.bus.lifecycle import background, wait_until
from dure.bus.pulling import Puller
from dure.bus.streams import INBOX_ACK_S, consumer
from dure.events.commands import Command
from dure.executor import intake
from dure.executor.calls import Calls
from dure.executor.engine import Engine
from dure.executor.lanes import Lanes
from dure.executor.memory import Memory
from dure.executor.outages import outages_tolerated
from dure.executor.sweeps import Sweeps
from dure.executor.upkeep import keep_up
from dure.settings import ConfigError, Settings
from dure.store.db import Store, open_store
from dure.store.deployment import pair


async def serve(settings: Settings, life: Lifecycle) -> None:
    async with open_store(settings) as store, open_bus(settings) as bus:
        with _alone_on_sqlite(store):
            await pair(store, bus)
            await _Executor(bus, store).serve(life)


class _Executor:
    def __init__(self, bus: Bus, store: Store) -> None:
        self._bus, self._store = bus, store
        self._memory = memory = Memory(store, bus.settings)
        self._engine = engine = Engine(bus, store, memory)
        self._sweeps = Sweeps(bus, store, engine)
        self._lanes = Lanes(bus, engine, self._sweeps.lanes_changed)
        self._calls = Calls(store, engine.inbox, memory)
        self._submissions = Puller(
            bus,
            "submit",
            consumer("executors", None, INBOX_ACK_S),
            lambda message: intake.from_submitter(engine.inbox, message, self._lanes.next()),
            engine.inbox.room_for_submissions,
        )
        engine.inbox.on_room = self._pull_again

    async def serve(self, life: Lifecycle) -> None:
        bus, engine = self._bus, self._engine
        async with AsyncExitStack() as stack:
            stack.push_async_callback(engine.writer.close)
            enter = stack.enter_async_context
            await enter(bus.subscribed(engine.sender.confirmations, engine.sender.on_confirmation))
            await enter(
                background(
                    engine.run(),
                    engine.acknowledger.run(),
                    keep_up(self._store, bus),
                    self._memory.tell_remote(),
                )
            )
            async with (
                background(self._lanes.run(), self._take_submissions(life), self._sweeps.run()),
                bus.serve(bus.subjects.commands("*"), Command, self._calls.answer),
            ):
                await life.stopping.wait()
            await self._drain()

    async def _take_submissions(self, life: Lifecycle) -> None:
        await self._lanes.shared.wait()
        async with background(self._submissions.run()):
            for puller in (self._submissions, *self._lanes.pullers.values()):
                await wait_until(puller.ready, 5)
            life.ready.set()
            await asyncio.Event().wait()

    def _pull_again(self) -> None:
        for puller in (self._submissions, *self._lanes.pullers.values()):
            puller.poke()

    async def _drain(self) -> None:
        """Finishes the messages that were taken. What is left is redelivered."""
        await wait_until(self._engine.inbox.empty, self._bus.settings.drain_s)
        await self._engine.acknowledger.flush()
        async with outages_tolerated("note the last results"):
            await self._sweeps.settle()


@contextmanager
def _alone_on_sqlite(store: Store) -> Iterator[None]:
    if store.postgres:
        yield
        return
    with Path(f"{store.engine.url.database}.executor").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConfigError(
                "Another executor has this SQLite store. To run several, set "
                "DURE_DATABASE_URL to a PostgreSQL database."
            ) from None
        yield
