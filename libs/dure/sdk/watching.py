"""Keeps the latest view of the runs that a client waits for."""

import asyncio
from contextlib import suppress
from typing import Final

import nats.errors
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from dure.bus import Bus
from dure.bus.parts import Joiner
from dure.events.base import decode
from dure.events.errors import Problem
from dure.events.views import RunStatus, RunUpdate, RunView

_IDLE_MAX: Final = 2_000


def at_rest(view: RunView) -> bool:
    return view.status.ended or view.status is RunStatus.BLOCKED


class Watch:
    """Open from a submission, or from the start of a wait, until the run ends or blocks."""

    def __init__(self, subject: str, watches: dict[str, "Watch"]) -> None:
        self.view: RunView | None = None
        self.problem: Problem | None = None
        self.waiters = 0
        self._subject, self._watches = subject, watches
        self._subscription: Subscription | None = None
        self._joiner = Joiner()
        self._changed = asyncio.Event()

    @classmethod
    async def of(cls, bus: Bus, subject: str, watches: dict[str, "Watch"]) -> "Watch":
        """Pair it with `release`."""
        if not (watch := watches.get(subject)):
            watch = watches[subject] = cls(subject, watches)
            watch._subscription = await bus.nats.subscribe(subject, cb=watch._on_update)
        watch.waiters += 1
        # The update that would have closed the oldest one may have been lost.
        if len(watches) > _IDLE_MAX and not (oldest := next(iter(watches.values()))).waiters:
            await oldest._close()
        return watch

    def offer(self, view: RunView) -> None:
        if self.view is None or view.seq > self.view.seq:
            self.view = view
        self._changed.set()

    async def changed(self, timeout_s: float) -> bool:
        self._changed.clear()
        try:
            async with asyncio.timeout(timeout_s):
                await self._changed.wait()
        except TimeoutError:
            return False
        return True

    async def release(self) -> None:
        self.waiters -= 1
        await self._close_if_idle()

    async def _on_update(self, message: Msg) -> None:
        if (data := self._joiner.add(message)) is None:
            return
        update: RunUpdate = decode(data, RunUpdate)
        self.problem = update.problem
        if update.run:
            self.offer(update.run)
        self._changed.set()
        await self._close_if_idle()

    async def _close_if_idle(self) -> None:
        if not self.waiters and (self.view is None or at_rest(self.view)):
            await self._close()

    async def _close(self) -> None:
        if not self._subscription:
            return
        subscription, self._subscription = self._subscription, None
        del self._watches[self._subject]
        with suppress(nats.errors.Error):
            await subscription.unsubscribe()
