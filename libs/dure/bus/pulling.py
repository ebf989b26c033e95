"""Takes messages from a JetStream consumer, as many as there is room for."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import Final

import nats.errors
from nats.aio.msg import Msg
from nats.js import api

from dure.bus.lifecycle import wait_until
from dure.bus.messaging import Bus
from dure.bus.streams import provision

log = logging.getLogger(__name__)

_GRACE_S: Final = 0.3
_MUTE_AFTER: Final = 3
"""Pulls in a row that get no word back, not even of their expiry."""


class Puller:
    """Keeps one pull open, so that each message is handed over the moment it arrives.

    It creates its consumer, and does so again whenever the server may have lost it.
    """

    def __init__(
        self,
        bus: Bus,
        stream: str,
        config: api.ConsumerConfig,
        deliver: Callable[[Msg], None],
        room: Callable[[], int],
        expires_s: float = 1.0,
    ) -> None:
        self._bus, self._config, self._deliver, self._room = bus, config, deliver, room
        self._stream = bus.subjects.stream(stream)
        self._expires_s = expires_s
        self._inbox = bus.nats.new_inbox()
        self._pulls = self._owed = self._silent = 0
        self._doubt = True
        self._wake = asyncio.Event()
        self.ready = asyncio.Event()
        self.steady_since = 0.0
        """Before this time, messages may have been lost or held up."""

    def poke(self) -> None:
        """There may be room again."""
        if self._owed <= 0:
            self._wake.set()

    def _reset(self) -> None:
        self._doubt, self._owed, self._silent = True, 0, 0
        self._wake.set()

    async def run(self) -> None:
        self._bus.on_reconnect.add(self._reset)
        try:
            async with self._bus.subscribed(f"{self._inbox}.*", self._on_message):
                while True:
                    await self._turn()
        finally:
            self._bus.on_reconnect.discard(self._reset)

    async def _turn(self) -> None:
        if self._doubt:
            await self._ensure_consumer()
        self._wake.clear()
        if self._owed <= 0 and (room := self._room()) > 0:
            self._pulls, self._owed = self._pulls + 1, room
            await self._bus.send(
                f"$JS.API.CONSUMER.MSG.NEXT.{self._stream}.{self._config.name}",
                b'{"batch":%d,"expires":%d}' % (room, self._expires_s * 1e9),
                f"{self._inbox}.{self._pulls}",
            )
        if not await wait_until(self._wake, self._expires_s + _GRACE_S) and self._owed > 0:
            # The server drops the odd expired pull without a word, so one proves nothing.
            self._doubt, self._silent, self._owed = self._silent > 0, self._silent + 1, 0

    async def _ensure_consumer(self) -> None:
        failures = 0
        while self._doubt:
            try:
                if failures and self._bus.settings.provision:
                    await provision(self._bus)
                await self._bus.jetstream.add_consumer(self._stream, self._config, timeout=2)
                self._doubt = await self._drop_if_mute()
            except (nats.errors.Error, TimeoutError) as error:
                failures += 1
                if failures % 20 == 3:
                    log.warning("Cannot yet consume from %s: %s", self._stream, error)
                await asyncio.sleep(min(0.5, 0.05 * (failures - 1)))
        self.steady_since = time.time()
        self.ready.set()

    async def _drop_if_mute(self) -> bool:
        """In nats-server 2.9, a consumer that is created while its stream is still being set up
        never sends anything. Its messages stay in the stream for the next one."""
        if self._silent < _MUTE_AFTER or not self._bus.settings.provision:
            return False
        log.warning("The consumer %s answers no pull, so it is made anew", self._config.name)
        self._silent = 0
        await self._bus.jetstream.delete_consumer(self._stream, self._config.name or "")
        return True

    async def _on_message(self, message: Msg) -> None:
        self._silent = 0
        if message.reply:
            self._owed -= 1
            self._deliver(message)
        elif message.subject == f"{self._inbox}.{self._pulls}":
            # The pull has ended. Anything but its expiry may mean that the consumer is gone.
            if (message.headers or {}).get("Status") != "408":
                await asyncio.sleep(0.05)
                self._doubt = True
            self._owed = 0
        self.poke()


def redelivered(message: Msg) -> bool:
    """Reads the count in the acknowledgement subject; `metadata` costs ten times as much."""
    tokens = message.reply.split(".")
    return tokens[4 if len(tokens) == 9 else 6] != "1"
