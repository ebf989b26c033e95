"""Finds in SQL whatever the bus, or a dead executor, has let fall."""

import asyncio
import time
from typing import Any, Final

from dure.bus import Bus
from dure.bus.lifecycle import wait_until
from dure.events.base import decode
from dure.executor.core.inputs import Tick
from dure.executor.engine import Engine
from dure.executor.outages import outages_tolerated
from dure.store import due, guards
from dure.store.db import Store

_EVERY_S: Final = 2.0
_RUNS_MAX: Final = 4_000
_ADOPTED_MAX: Final = 100_000
_ADOPT_S: Final = 60.0
"""A run with work under way is always due within this time."""
_TICKED_S: Final = 3.0


class Sweeps:
    def __init__(self, bus: Bus, store: Store, engine: Engine) -> None:
        self._bus, self._store, self._engine = bus, store, engine
        self._ticked: dict[str, float] = {}
        self._adopt = self._lost = False
        self._wake = asyncio.Event()

    def lanes_changed(self) -> None:
        self._adopt = True
        self._wake.set()

    def reconnected(self) -> None:
        self._engine.calm()
        self._lost = True
        self.lanes_changed()

    async def run(self) -> None:
        self._bus.on_reconnect.add(self.reconnected)
        while True:
            self._wake.clear()
            async with outages_tolerated("sweep"):
                await self.settle()
                await self._restore_results()
                await self._tick_due()
                await self._grant()
            self._engine.cache.trim(self._engine.lanes)
            await wait_until(self._wake, _EVERY_S)

    async def settle(self) -> None:
        sender = self._engine.sender
        if sender.confirmed:
            confirmed, sender.confirmed = sender.confirmed, {}
            await due.settle(self._store, confirmed)

    async def _restore_results(self) -> None:
        stream = self._bus.subjects.stream("results")
        async with asyncio.timeout(2):
            body, _ = await self._bus.exchange(f"$JS.API.STREAM.INFO.{stream}", b"")
        info: dict[str, Any] = decode(body or b"{}", dict[str, Any])
        if born := info.get("created"):
            now = time.time()
            await due.restore_results(
                self._store, born, now - self._bus.settings.results_keep_s, now
            )

    async def _tick_due(self) -> None:
        engine, now, adopt, lost = self._engine, time.time(), self._adopt, self._lost
        self._adopt = self._lost = False
        self._ticked = (
            {} if adopt else {run: at for run, at in self._ticked.items() if at > now - _TICKED_S}
        )
        by, limit = (
            (now + _ADOPT_S, _ADOPTED_MAX) if adopt else (now, _RUNS_MAX + len(self._ticked))
        )
        ticks = []
        for row in await due.due_runs(self._store, engine.lanes, by, limit):
            entry = engine.cache.entries.get(row.id)
            timed_here = entry and entry.version >= row.version and not (lost or row.ended_at)
            early = row.ended_at and row.due_at > now
            if not (timed_here or early or row.id in self._ticked):
                self._ticked[row.id] = now
                ticks.append((row.lane, Tick(row.id, now, resend=adopt)))
        await engine.sender.signals(ticks)

    async def _grant(self) -> None:
        names, untold = await guards.outstanding(self._store, self._engine.lanes)
        await self._engine.pass_on(untold)
        if names:
            self._engine.keys.update(names)
            self._engine.wake()
