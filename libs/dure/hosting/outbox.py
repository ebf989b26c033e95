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
        await self.bus.send_all(
            [
                (subject, "", body)
                for subject, encoded in receipts.items()
                for body in self._bodies(encoded)
            ]
        )
        # A request leaves its queue only after the receipt that answers for it.
        self.acknowledger.add(acks)

    def _bodies(self, receipts: list[bytes]) -> list[bytes]:
        body, half = b"[%b]" % b",".join(receipts), len(receipts) // 2
        if len(body) > self.bus.message_bytes and half:
            return self._bodies(receipts[:half]) + self._bodies(receipts[half:])
        return [body]
