"""Acknowledges messages a little later, and together.

Nothing waits for an acknowledgement, so it should not compete with the messages that someone does
wait for. Whatever was published before it still reaches the server first.
"""

import asyncio
from typing import Final

from dure.bus.messaging import Bus

_DELAY_S: Final = 0.05


class Acknowledger:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._replies: list[str] = []
        self._waiting = asyncio.Event()

    def add(self, replies: list[str]) -> None:
        if replies:
            self._replies += replies
            self._waiting.set()

    async def run(self) -> None:
        while True:
            await self._waiting.wait()
            await asyncio.sleep(_DELAY_S)
            await self.flush()

    async def flush(self) -> None:
        self._waiting.clear()
        replies, self._replies = self._replies, []
        await self._bus.send_all([(reply, "", b"") for reply in replies])
