"""Sends receipts, as many in one message as are waiting."""

import asyncio

from dure.bus import Bus
from dure.bus.acknowledging import Acknowledger


class Outbox:
    def __init__(self, bus: Bus) -> None:
        self.bus = bus
        self.acknowledger = Acknowledger(bus)
        self._receipts: dict[str, list[bytes]] = {}
        self._acks: list[str] = []
        self._waiting = asyncio.Event()

    def add(self, subject: str, receipt: bytes) -> None:
        self._receipts.setdefault(subject, []).append(receipt)
        self._waiting.set()

    def acknowledge(self, reply: str) -> None:
        self._acks.append(reply)
        self._waiting.set()

    async def run(self) -> None:
        while True:
            await self._waiting.wait()
            await self.flush()

    async def flush(self) -> None:
        self._waiting.clear()
        receipts, self._receipts = self._receipts, {}
        acks, self._acks = self._acks, []
        for subject, encoded in receipts.items():
            await self._send(subject, encoded)
        # A request leaves its queue only after the receipt that answers for it.
        self.acknowledger.add(acks)

    async def _send(self, subject: str, receipts: list[bytes]) -> None:
        body = b"[%b]" % b",".join(receipts)
        if len(body) > self.bus.message_bytes and len(receipts) > 1:
            await self._send(subject, receipts[: len(receipts) // 2])
            await self._send(subject, receipts[len(receipts) // 2 :])
        else:
            await self.bus.send(subject, body)
