"""Keeps leases alive while an async handler blocks the event loop."""

import asyncio
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Final

from dure.bus import open_bus
from dure.events.errors import Unavailable
from dure.hosting.attempt import Attempt
from dure.settings import Settings

_LOOK_EVERY_S: Final = 0.5


class Lifeline:
    """A thread that sends heartbeats on a connection of its own when the loop falls silent."""

    def __init__(self, settings: Settings, attempts: Callable[[], Collection[Attempt]]) -> None:
        self._settings, self._attempts = settings, attempts
        self._seen_at = time.monotonic()
        self._closed = threading.Event()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        threading.Thread(target=self._watch, args=[loop], name="lifeline", daemon=True).start()
        try:
            await loop.create_future()
        finally:
            self._closed.set()

    def _seen(self) -> None:
        self._seen_at = time.monotonic()

    def _blocked(self) -> bool:
        return time.monotonic() - self._seen_at > 2 * _LOOK_EVERY_S and not self._closed.is_set()

    def _watch(self, loop: asyncio.AbstractEventLoop) -> None:
        while not self._closed.wait(_LOOK_EVERY_S):
            if not self._attempts():
                self._seen()
                continue
            with suppress(RuntimeError):  # The loop may just have closed.
                loop.call_soon_threadsafe(self._seen)
            if self._blocked():
                with suppress(Unavailable):
                    asyncio.run(self._beat())

    async def _beat(self) -> None:
        async with open_bus(self._settings, service=False) as bus:
            while self._blocked():
                for attempt in self._attempts():
                    await bus.send(attempt.subject, b"[%b]" % attempt.heartbeat())
                    if attempt.ack:
                        await bus.send(attempt.ack, b"+WPI")
                await asyncio.sleep(_LOOK_EVERY_S)
