"""Shares the inbox's lanes among the executors that are alive. An overlap only costs speed."""

import asyncio
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Final

from dure.bus import Bus
from dure.bus.lifecycle import end_tasks, wait_until
from dure.bus.pulling import Puller
from dure.bus.streams import INBOX_ACK_S, consumer
from dure.events.base import Message
from dure.events.errors import Unavailable
from dure.events.subjects import LANES
from dure.executor import intake
from dure.executor.engine import Engine

_SAY_EVERY_S: Final = 0.5
_GONE_AFTER_S: Final = 2.0


class Presence(Message, frozen=True):
    executor: str
    leaving: bool = False


class Lanes:
    def __init__(self, bus: Bus, engine: Engine, on_gain: Callable[[], None]) -> None:
        self._bus, self._engine, self._on_gain = bus, engine, on_gain
        self._me = secrets.token_hex(6)
        self._seen: dict[str, float] = {}
        self._changed = asyncio.Event()
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._turns = count()
        self.pullers: dict[int, Puller] = {}
        self.shared = asyncio.Event()

    def next(self) -> int:
        """The lane for a new run: one of this executor's own, so that its replies come here."""
        lanes = list(self.pullers) or range(LANES)
        return lanes[next(self._turns) // 16 % len(lanes)]

    def _on_presence(self, _: str, presence: Presence) -> None:
        if presence.leaving or presence.executor not in self._seen:
            self._changed.set()
        self._seen[presence.executor] = 0.0 if presence.leaving else time.monotonic()

    async def run(self) -> None:
        subject = self._bus.subjects.executors()
        try:
            async with self._bus.listen(subject, Presence, self._on_presence):
                while True:
                    self._changed.clear()
                    await self._bus.publish(subject, Presence(self._me))
                    said_at = time.monotonic()
                    await wait_until(self._changed, _SAY_EVERY_S)
                    if time.monotonic() - said_at > 2 * _SAY_EVERY_S:
                        # This process stood still. The others' word is waiting to be read.
                        self._engine.calm()
                        await asyncio.sleep(0.05)
                    await self._share()
        finally:
            await end_tasks(*self._tasks.values())
            with suppress(Unavailable):
                await self._bus.publish(subject, Presence(self._me, leaving=True))

    async def _share(self) -> None:
        alive_since = time.monotonic() - _GONE_AFTER_S
        self._seen = {name: at for name, at in self._seen.items() if at > alive_since}
        everyone = sorted({*self._seen, self._me})
        mine = set(range(everyone.index(self._me), LANES, len(everyone)))
        if mine != self.pullers.keys():
            self._engine.lanes = mine
            self._engine.calm()
            for lane in self.pullers.keys() - mine:
                del self.pullers[lane]
                await end_tasks(self._tasks.pop(lane))
            for lane in mine - self.pullers.keys():
                self._take(lane)
            self._on_gain()
        steady_at = max((puller.steady_since for puller in self.pullers.values()), default=0.0)
        world = self._engine.world
        world.calm_at = max(world.calm_at, steady_at + world.settings.lease_s)
        self.shared.set()

    def _take(self, lane: int) -> None:
        inbox = self._engine.inbox
        config = consumer(f"lane-{lane}", self._bus.subjects.lane(lane), INBOX_ACK_S)
        deliver = partial(intake.from_lane, inbox)
        self.pullers[lane] = Puller(self._bus, "inbox", config, deliver, inbox.room)
        self._tasks[lane] = asyncio.create_task(self.pullers[lane].run())
