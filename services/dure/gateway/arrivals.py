"""Tells the streams of conversations about new runs, with one subscription for all of them."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager

from dure.bus import Bus
from dure.events.views import RunUpdate


class Arrivals:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._listeners: dict[tuple[str, str], set[Callable[[], None]]] = {}
        self._subscription = AsyncExitStack()
        self._changing = asyncio.Lock()

    @asynccontextmanager
    async def noticing(
        self, principal: str, conversation_id: str, callback: Callable[[], None]
    ) -> AsyncIterator[None]:
        key = principal, conversation_id
        async with self._changing:
            if not self._listeners:
                everyone = self._bus.subjects.updates("*", "*")
                await self._subscription.enter_async_context(
                    self._bus.listen(everyone, RunUpdate, self._on_update)
                )
            self._listeners.setdefault(key, set()).add(callback)
        try:
            yield
        finally:
            async with self._changing:
                self._listeners[key].remove(callback)
                if not self._listeners[key]:
                    del self._listeners[key]
                if not self._listeners:
                    await self._subscription.aclose()

    def _on_update(self, _: str, update: RunUpdate) -> None:
        if run := update.run:
            for callback in self._listeners.get((run.principal, run.conversation_id), ()):
                callback()
